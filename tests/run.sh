#!/usr/bin/env bash
# run.sh [PATTERN...]
# Installs the missing Debian packages, builds, and runs the tests: all of them, or those whose path
# matches one of the extended regular expressions. Each test starts its own servers.
#   ETCD       the etcd binary, or the directory that holds it (default: Debian's)
#   BUILD_DIR  where to build (default: build/)
#   JOBS       how many tests run at once (default: four for each core, as they mostly wait)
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
build_dir=$("$source_dir/scripts/build" -- check TESTS=)
cd "$build_dir"

mapfile -t tests < <(make -s list-tests | grep -E -- "$(IFS='|' && echo "$*")")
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

failures=()
for stem in "${stems[@]}"; do
    grep -qsx ':global-test-result: PASS' "$stem.trs" || failures+=("$stem")
done
for stem in "${failures[@]}"; do
    printf '\n==== %s ====\n' "$build_dir/$stem.log"
    grep -av ': Passed$' "$stem.log" | tail -n 100 || true
done
echo "The tests took $SECONDS s. Their logs are under $build_dir."
echo "$((${#tests[@]} - ${#failures[@]})) passed, ${#failures[@]} failed"
((${#failures[@]} == 0))
