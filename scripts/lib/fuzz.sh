# shellcheck shell=bash
# Building and running the fuzzers. Needs common.sh, packages.sh and meson.sh.

fuzz_build=$PWD/build-asan

fuzz_entries() {
    local file
    for file in tests/fuzz/fuzz_*.c; do
        basename "${file#tests/fuzz/fuzz_}" .c
    done
}

# build_fuzzers ENTRY...
build_fuzzers() {
    configure_sanitized
    ninja -C "$fuzz_build" "${@/#/tests/fuzz/fuzz_}" >&2
    # The dictionary is every word that the parsers' sources quote.
    grep -rhoE '"[A-Za-z_][A-Za-z0-9_.-]{1,60}"' base geometry formats pipeline | sort -u >"$fuzz_build/words"
}

# run_fuzzer ENTRY SECONDS: prints one line of figures, or else the end of the log, and then fails.
run_fuzzer() {
    local entry=$1 corpus=$PACKTOOL_CACHE/fuzz/$1 log=$fuzz_build/$1.log status=0 TIMEFORMAT='cpu: %0U %0S'
    local scratch
    scratch=$(mktemp -d -t packtool-fuzz-XXXXXX)
    mkdir -p "$corpus" "$fuzz_build/found"
    {
        time TMPDIR=$scratch CUDA_VISIBLE_DEVICES=-1 UBSAN_OPTIONS=print_stacktrace=1 \
            ASAN_OPTIONS=quarantine_size_mb=16:malloc_context_size=4:handle_abort=1 \
            "$fuzz_build/tests/fuzz/fuzz_$entry" "$corpus" --seeds="$corpus" -dict="$fuzz_build/words" \
            -max_total_time="$2" -max_len=65536 -len_control=0 -timeout=60 -malloc_limit_mb=256 \
            -entropic_scale_per_exec_time=1 -artifact_prefix="$fuzz_build/found/$entry-" || status=$?
    } >"$log" 2>&1
    rm -rf "$scratch"
    if [ "$status" -ne 0 ]; then
        printf '%s failed:\n%s\n' "$entry" "$(grep -av '^#[0-9]' "$log" | cut -c 1-200 | tail -n 80)" >&2
        return 1
    fi
    awk -v entry="$entry" '$2 == "DONE" { runs = substr($1, 2); edges = $4 } $1 == "cpu:" { cpu = $2 + $3 }
        END { printf "%-12s %5d s of CPU %9d inputs %6d edges\n", entry, cpu, runs, edges }' "$log"
}
