# shellcheck shell=bash
# Configuring, building and testing. Needs common.sh and packages.sh.

# configure DIR [OPTION...]. Warnings are errors only on request: a newer compiler must not stop a user.
configure() {
    local dir=$1 again=()
    shift
    need_packages build
    [ ! -f "$dir/build.ninja" ] || again=(--reconfigure)
    quietly meson setup "${again[@]}" "$dir" -Dtests=enabled -Dwerror="${PACKTOOL_WERROR:-false}" \
        -Dcuda="${PACKTOOL_CUDA:-auto}" -Dgpu_architectures="${PACKTOOL_GPU_ARCHITECTURES:-all}" "$@"
}

# build_release [TARGET...]: everything, if no target is named.
build_release() {
    configure build -Dbuildtype=release
    ninja -C build "$@" >&2
}

# Exports PACKTOOL, the binary under test: the one that the caller named, or else a fresh build of TARGETs.
need_binary() {
    if [ -n "${PACKTOOL:-}" ]; then
        PACKTOOL=$(absolute "$PACKTOOL")
        [ -x "$PACKTOOL" ] || die "PACKTOOL names no program: $PACKTOOL"
    else
        build_release "$@"
        PACKTOOL=$PWD/build/packtool
    fi
    export PACKTOOL
}

# run_suite DIR [ARGUMENT...]
run_suite() {
    local dir=$1 log=$1/meson-logs/testlog.json status=0
    shift
    rm -f "$log"
    meson test -C "$dir" --no-rebuild --print-errorlogs "$@" || status=$?
    [ -f "$log" ] || exit "$status"
    python3 scripts/lib/count_cases.py "$log"
    exit "$status"
}
