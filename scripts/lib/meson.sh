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

# One build serves the suite under ASan and UBSan, and the fuzzers.
configure_sanitized() {
    need_packages build clang
    # Left to itself, UBSan prints its finding and lets the test pass.
    local flags=(-fno-sanitize-recover=all -gline-tables-only)
    flags+=(-fsanitize=fuzzer-no-link "-fsanitize-coverage-ignorelist=$PWD/tests/fuzz/unguided.txt")
    # With every check in them, the decoders' loops take a minute to unroll.
    flags+=(-mllvm -pragma-unroll-threshold=1 -mllvm -unroll-max-count=1 -Wno-pass-failed)
    # The suite starts thousands of programs, and without -no-pie each has 120,000 addresses to relocate.
    CC=clang CC_LD=lld PACKTOOL_GPU_ARCHITECTURES=75 configure build-asan -Ddebug=false -Doptimization=1 \
        -Db_sanitize=address,undefined -Db_lundef=false -Dc_link_args=-no-pie "-Dc_args=${flags[*]}"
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

# run_suite DIR [ARGUMENT...]: builds what the chosen tests need, and runs them.
run_suite() {
    local dir=$1 log=$1/meson-logs/testlog.json status=0
    shift
    rm -f "$log"
    meson test -C "$dir" --print-errorlogs "$@" || status=$?
    [ -f "$log" ] || exit "$status"
    python3 scripts/lib/count_cases.py "$log"
    exit "$status"
}
