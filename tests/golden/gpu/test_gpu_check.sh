#!/usr/bin/env bash
# Usage: test_gpu_check.sh --build DIR. Runs scripts/gpu-check against the double, from a bundle, with only
# the commonest tools on PATH. It prints TAP.
set -euo pipefail
build=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$(dirname "$0")/../../../scripts/gpu-check" --build "$build" --bundle "$work/bundle" >/dev/null
mkdir "$work/bin" "$work/tmp"
for tool in bash cat dirname grep mktemp rm sed tail timeout; do ln -s "$(command -v "$tool")" "$work/bin"; done

count=0 failures=0
# expect NAME SETTINGS STATUS PATTERN...
expect() {
    local name=$1 settings=$2 expected=$3 status=0 verdict=ok pattern
    shift 3
    PATH=$work/bin CUDA_HOME=$work TMPDIR=$work/tmp LD_LIBRARY_PATH=$build/tests/golden/gpu/double CUDA_DOUBLE=$settings \
        "$work/bundle/gpu-check" --quick >"$work/log" 2>&1 || status=$?
    [ "$status" -eq "$expected" ] && [ -z "$(ls -A "$work/tmp")" ] || verdict='not ok'
    for pattern in "$@"; do grep -q "$pattern" "$work/log" || verdict='not ok'; done
    [ "$verdict" = ok ] || { cat "$work/log" && failures=$((failures + 1)); }
    echo "$verdict $((count += 1)) - $name"
}

expect 'passes, and names the device' '' 0 '^GPU 0: Test double' '^ok  *known answers' '^ok  *CPU reference' \
    '^ok  *EXL3' '^ok  *planted mismatch' 'host-to-device copy.*GB/s' 'The target is' '^SKIPPED compute-sanitizer'
expect 'is skipped without a device' devices=0 77 '^SKIPPED .*no device'
expect 'fails on a distrusted device' spoil_download=2 1 '^FAILED .*known answer'
expect 'fails on a later wrong answer' spoil_upload=100 1 '^FAILED  *known answers'

# In place of compute-sanitizer, which needs a GPU: it finds a fault with the second tool.
cat >"$work/bin/compute-sanitizer" <<'SANITIZER'
#!/usr/bin/env bash
[ "$1 $3 $4" = '--tool --error-exitcode 1' ] && [ -x "$5" ] && [ "$2" = memcheck ]
SANITIZER
chmod +x "$work/bin/compute-sanitizer"
expect "fails on compute-sanitizer's finding" '' 1 '^ok  *compute-sanitizer memcheck' 'FAILED: compute-sanitizer initcheck'

echo "1..$count"
[ "$failures" -eq 0 ]
