#!/usr/bin/env bash
# Fuzzes each target, or those named, for that many seconds: run.sh SECONDS [TARGET...]
#
# It builds with clang, ASan and UBSan in $FUZZ_BUILD (build-fuzz by default). Each target's corpus,
# log and failing inputs stay under runs/ there, and the next run goes on from that corpus.
set -euo pipefail

source_dir=$(cd "$(dirname "$0")/../.." && pwd)
build_dir=${FUZZ_BUILD:-$source_dir/build-fuzz}

usage() {
    echo "$1" >&2
    echo "usage: $0 SECONDS [TARGET...]" >&2
    exit 64
}

[[ ${1:-} =~ ^[1-9][0-9]*$ ]] || usage "the time is a whole number of seconds, above 0"
seconds=$1
shift

known=("$source_dir"/tests/fuzz/seeds/*)
known=("${known[@]##*/}")
targets=("$@")
((${#targets[@]})) || targets=("${known[@]}")
for target in "${targets[@]}"; do
    [[ " ${known[*]} " == *" $target "* ]] || usage "$target is none of: ${known[*]}"
done

"$source_dir/scripts/install-packages" @build @grpc @fuzz
mkdir -p "$build_dir"
cd "$build_dir"
MAKEFLAGS='' make --silent --no-print-directory --jobs="$(nproc)" \
    --file="$source_dir/tests/fuzz/targets.mk" SOURCE="$source_dir" "${targets[@]/#/bin/}"

status=0
for target in "${targets[@]}"; do
    run=$PWD/runs/$target
    mkdir -p "$run/corpus"
    if "bin/$target" -max_total_time="$seconds" -max_len=4096 -timeout=60 \
        -dict="$source_dir/tests/fuzz/words" -artifact_prefix="$run/" \
        "$run/corpus" "$source_dir/tests/fuzz/seeds/$target" >"$run/log" 2>&1; then
        echo "PASS: $target: $(tail -n 1 "$run/log")"
    else
        grep -v '^#' "$run/log" | tail -n 60
        echo "FAIL: $target; to repeat it, give $PWD/bin/$target the input named above"
        status=1
    fi
done
exit "$status"
