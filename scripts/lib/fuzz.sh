# shellcheck shell=bash
# Building and running the fuzzers. Needs common.sh, packages.sh and meson.sh.

fuzz_build=$PWD/build-fuzz

fuzz_entries() {
    local file
    for file in tests/fuzz/fuzz_*.c; do
        basename "${file#tests/fuzz/fuzz_}" .c
    done
}

# build_fuzzers ENTRY...
build_fuzzers() {
    need_packages build fuzz
    local flags="-fno-sanitize-recover=all -gline-tables-only -fsanitize=fuzzer-no-link"
    CC=clang PACKTOOL_CUDA=disabled configure "$fuzz_build" -Ddebug=false -Doptimization=1 \
        -Db_sanitize=address,undefined -Db_lundef=false \
        "-Dc_args=$flags -fsanitize-coverage-ignorelist=$PWD/tests/fuzz/unguided.txt"
    ninja -C "$fuzz_build" "${@/#/tests/fuzz/fuzz_}" >&2
    # The dictionary is every word that the parsers' sources quote.
    grep -rhoE '"[A-Za-z_][A-Za-z0-9_.-]{1,60}"' base geometry formats pipeline | sort -u >"$fuzz_build/words"
}

# run_fuzzer ENTRY SECONDS: prints one line of figures, or else the end of the log, and then fails.
run_fuzzer() {
    local entry=$1 corpus=$PACKTOOL_CACHE/fuzz/$1 log=$fuzz_build/$1.log status=0 TIMEFORMAT='cpu: %0U %0S'
    local TMPDIR=${TMPDIR:-/tmp}
    [ ! -w /dev/shm ] || TMPDIR=/dev/shm # every input is written out as files, and every output is synced
    TMPDIR=$(mktemp -d "$TMPDIR/packtool-fuzz-XXXXXX")
    mkdir -p "$corpus" "$fuzz_build/found"
    {
        time TMPDIR=$TMPDIR UBSAN_OPTIONS=print_stacktrace=1 \
            ASAN_OPTIONS=quarantine_size_mb=16:malloc_context_size=4:handle_abort=1 \
            "$fuzz_build/tests/fuzz/fuzz_$entry" "$corpus" --seeds="$corpus" -dict="$fuzz_build/words" \
            -max_total_time="$2" -max_len=65536 -len_control=0 -timeout=60 -malloc_limit_mb=256 \
            -entropic_scale_per_exec_time=1 -artifact_prefix="$fuzz_build/found/$entry-" || status=$?
    } >"$log" 2>&1
    rm -rf "$TMPDIR"
    if [ "$status" -ne 0 ]; then
        grep -v '^#[0-9]' "$log" | cut -c 1-200 | tail -n 80 >&2
        return 1
    fi
    awk -v entry="$entry" '$2 == "DONE" { runs = substr($1, 2); edges = $4 } $1 == "cpu:" { cpu = $2 + $3 }
        END { printf "%-12s %5d s of CPU %9d inputs %6d edges\n", entry, cpu, runs, edges }' "$log"
}
