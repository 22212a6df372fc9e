# shellcheck shell=bash
# The system packages, and their installation.

# A row is the Debian package, then a command that succeeds when it (or an equivalent) is present.
packages_for() {
    case $1 in
    build)
        cat <<'ROWS'
gcc           ${CC:-cc} --version
libc6-dev     echo '#include <stdio.h>' | ${CC:-cc} -E -
meson         command -v meson
ninja-build   command -v ninja
pkg-config    command -v pkg-config
zlib1g-dev    pkg-config --exists zlib
libxxhash-dev pkg-config --exists libxxhash
libcjson-dev  pkg-config --exists libcjson
libarchive-dev pkg-config --exists libarchive
libcmocka-dev pkg-config --exists cmocka
libssl-dev    pkg-config --exists libcrypto
libcurl4-openssl-dev pkg-config --exists libcurl
ca-certificates test -n "$(ls /etc/ssl/certs)"
openssl       command -v openssl
ROWS
        ;;
    lint)
        cat <<'ROWS'
git           command -v git
clang-format  command -v clang-format
clang-tidy    command -v clang-tidy
libc6-dev-arm64-cross test -f /usr/aarch64-linux-gnu/include/stdio.h
shellcheck    command -v shellcheck
python3-venv  python3 -c 'import ensurepip'
ROWS
        ;;
    clang)
        cat <<'ROWS'
clang         command -v clang
lld           command -v ld.lld
libclang-rt-dev echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' | clang -x c -fsanitize=fuzzer,address -o /dev/null -
ROWS
        ;;
    arm)
        cat <<'ROWS'
gcc-aarch64-linux-gnu command -v aarch64-linux-gnu-gcc
libc6-dev-arm64-cross test -f /usr/aarch64-linux-gnu/include/stdio.h
qemu-user     command -v qemu-aarch64
ROWS
        ;;
    deb)
        cat <<'ROWS'
dpkg-dev      command -v dpkg-shlibdeps
ROWS
        ;;
    install)
        cat <<'ROWS'
git           command -v git
ccache        command -v ccache
groff-base    command -v groff
zsh           command -v zsh
fish          command -v fish
ROWS
        ;;
    oracles)
        cat <<'ROWS'
g++           ${CXX:-c++} --version
cmake         command -v cmake
time          test -x /usr/bin/time
parallel      parallel --version | grep GNU
cmark-gfm     command -v cmark-gfm
git           command -v git
git-lfs       command -v git-lfs
openssl       command -v openssl
libarchive-tools command -v bsdtar
zip           command -v zip
xz-utils      command -v xz
zstd          command -v pzstd
ROWS
        ;;
    esac
}

# No process substitution in this file: a bare chroot has no /dev/fd.
missing_packages() {
    local group package probe
    for group in "$@"; do
        packages_for "$group" | while read -r package probe; do
            eval "$probe" </dev/null >/dev/null 2>&1 || printf '%s ' "$package"
        done
    done
}

# need_packages GROUP...: installs what is missing on Debian and Ubuntu, and names it elsewhere.
need_packages() {
    local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
    read -ra missing <<<"$(missing_packages "$@")"
    [ "${#missing[@]}" -gt 0 ] || return 0

    command -v apt-get >/dev/null ||
        die "install your system's equivalents of these Debian packages, then run this again: ${missing[*]}"
    if [ "$(id -u)" -ne 0 ]; then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    say "Installing ${missing[*]}"
    # One broken third-party source fails the update, yet leaves the lists that we need.
    quietly "${apt[@]}" update || say "apt-get update failed; trying the package lists as they are"
    quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}" ||
        die "could not install: ${missing[*]}"

    read -ra missing <<<"$(missing_packages "$@")"
    [ "${#missing[@]}" -eq 0 ] || die "installed, but still not usable (check CC and PATH): ${missing[*]}"
}
