#!/usr/bin/env bash
# run.sh [PATTERN...]
# Installs the missing Debian packages, builds, and runs the tests: all of them, or those whose path
# matches one of the extended regular expressions. Each test starts its own servers.
#   ETCD           the etcd binary, or the directory that holds it (default: Debian's)
#   BUILD_DIR      where to build (default: build/)
#   JOBS           how many tests run at once (default: four for each core, as they mostly wait)
#   GATEWAY_TESTS  a pattern; of the tests that run on gRPC, only these run on the gateway too
#   LEAVE_OUT      a pattern; these tests do not run
#   CI             if "true", a test that skips anything has failed
set -euo pipefail
shopt -s extglob
unset MAKEFLAGS MAKELEVEL
source_dir=$(cd "$(dirname "$0")/.." && pwd)

if [[ -n ${ETCD:-} ]]; then
    [[ ! -d $ETCD ]] || ETCD=${ETCD%/}/etcd
    if ! found=$(type -P "$ETCD"); then
        echo "$0: ETCD=$ETCD names no program" >&2
        exit 64
    fi
    ETCD=$(realpath -s "$found")
    export ETCD
fi

"$source_dir/scripts/install-packages" @build @grpc @etcd @test @stores @examples
TEST_CONDA_DIR=$("$source_dir/scripts/install-conda-packages" valkey-server=9.1.0 redis-server=8.8.0 \
    mysql-server=9.6.0 mysql-client=9.6.0 minio-server=2025.01.20.14.49.07)
export TEST_CONDA_DIR
build_dir=$("$source_dir/scripts/build" -- check TESTS=)
cd "$build_dir"

all=$(make -s list-tests)
tests=()
while read -r test; do
    if [[ $test != *.gateway.run || $test =~ ${GATEWAY_TESTS:-.} || $all != *.grpc.run* ]]; then
        tests+=("$test")
    fi
done < <(grep -E -- "$(IFS='|' && echo "$*")" <<<"$all" | grep -Ev -- "${LEAVE_OUT:-^$}")
if ((${#tests[@]} == 0)); then
    echo "$0: no test matches: $*" >&2
    exit 64
fi

echo "Running ${#tests[@]} test programs with $("${ETCD:-etcd}" --version | sed -n 1p)"
SECONDS=0
stems=("${tests[@]%.@(run|sh)}")
rm -f "${stems[@]/%/.trs}"
# The verdict comes from each test's own result file, so a test that never ran has failed.
make -s -k -j"${JOBS:-$((4 * $(nproc)))}" check TESTS="${tests[*]}" 2>&1 |
    grep -E --line-buffered '^(PASS|FAIL|SKIP|ERROR|make)' || true

failures=() skips=() passed=0
for stem in "${stems[@]}"; do
    result=$(sed -n 's/^:global-test-result: //p' "$stem.trs" 2>/dev/null) || true
    mapfile -t reasons < <(grep -as '^SKIPPED: ' "$stem.log" | sort -u)
    if [[ $result == SKIP && ${#reasons[@]} == 0 ]]; then
        reasons=("SKIPPED: the whole program")
    fi
    skips+=("${reasons[@]/#SKIPPED/$stem}")
    if [[ $result != @(PASS|SKIP) || (${CI:-} == true && ${#reasons[@]} -gt 0) ]]; then
        failures+=("$stem")
    elif [[ $result == PASS ]]; then
        passed=$((passed + 1))
    fi
done
for stem in "${failures[@]}"; do
    printf '\n==== %s ====\n' "$build_dir/$stem.log"
    grep -av ': Passed$' "$stem.log" | tail -n 100 || true
done
if ((${#skips[@]} > 0)); then
    echo "Skipped, which is a failure with CI=true:"
    printf '  %s\n' "${skips[@]}"
fi
echo "The tests took $SECONDS s. Their logs are under $build_dir."
echo "$passed passed, ${#failures[@]} failed${skips[*]:+, ${#skips[@]} skipped}"
((${#failures[@]} == 0))
