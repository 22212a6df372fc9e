# shellcheck shell=bash
# What every script needs: the project's root as the working directory, the tool cache, and messages.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# Paths that the user gave are resolved before the working directory changes.
caller_dir=$PWD
absolute() {
    case $1 in
    /*) printf '%s\n' "$1" ;;
    *) printf '%s\n' "$caller_dir/$1" ;;
    esac
}

PACKTOOL_CACHE=$(absolute "${PACKTOOL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/packtool-dev}")
export PACKTOOL_CACHE
cd "$root"

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# Prints the comment that opens the running script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$(absolute "$0")"; }

usage_error() {
    usage >&2
    exit 2
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output status=0
    output=$("$@" 2>&1) || status=$?
    [ "$status" -eq 0 ] || printf '%s\n' "$output" >&2
    return "$status"
}

# Tests write and sync many files, which is far quicker in memory. A container's /dev/shm is often too small for
# real models, or forbids running programs.
keep_scratch_in_memory() {
    local free
    free=$(findmnt --noheadings --bytes --first-only --output AVAIL --options nonoexec /dev/shm) || free=0
    [ "$free" -lt $((8 << 30)) ] || export TMPDIR=${TMPDIR:-/dev/shm}
}

# install_once DIR PINS FUNCTION: has FUNCTION fill DIR, unless DIR was completed from the same PINS.
# Environments hold their own path and cannot be renamed into place, so a stamp marks completion.
install_once() {
    local dir=$1 pins=$2 install=$3
    mkdir -p "$(dirname "$dir")"
    (
        flock 9
        [ "$(cat "$dir/.pins" 2>/dev/null)" != "$pins" ] || exit 0
        rm -rf "$dir"
        "$install" "$dir"
        printf '%s\n' "$pins" >"$dir/.pins"
    ) 9>"$dir.lock"
}
