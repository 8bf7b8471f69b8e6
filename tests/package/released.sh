#!/usr/bin/env bash
# released.sh PREFIX
# Checks an installed copy against the latest release, which it builds from git's history. The ABI
# may only have grown, in new version nodes. The release's example programs, built against the
# release, must run on the copy's libraries. TEST_BUILD_DIR names a build with tests/package/released.
set -euo pipefail
export LC_ALL=C
source_dir=$(cd "$(dirname "$0")/../.." && pwd)
new=$(realpath "${1:?name the prefix}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
old=$scratch/prefix

fail() {
    echo "$0: $*" >&2
    exit 1
}

# Lines of SYMBOL@NODE.
exports() {
    nm -D --defined-only "$1" | awk '$2 != "A" { sub(/@@/, "@", $3); print $3 }' | sort
}

"$source_dir/scripts/build-release" "$scratch"
cd "$scratch/source"

for library in lib/libleasefence.so lib/libleasefence-guard.so; do
    exports "$old/$library" >"$scratch/old"
    exports "$new/$library" >"$scratch/new"
    [[ -s $scratch/old ]] || fail "the release's $library exports nothing"
    ! comm -23 "$scratch/old" "$scratch/new" | grep . || fail "$library has lost these symbols"
    ! comm -13 "$scratch/old" "$scratch/new" | grep -wFf <(cut -d@ -f2 "$scratch/old") ||
        fail "$library adds these symbols to a version node that is released"
    abidiff --no-added-syms --fail-no-debug-info --drop-private-types --headers-dir1 "$old/include" \
        --headers-dir2 "$new/include" "$old/$library" "$new/$library" ||
        fail "the ABI of $library has changed"
done
# interface.sh has checked the headers against today's list.
! grep -vxFf "$source_dir/tests/package/constants.txt" tests/package/constants.txt ||
    fail "these constants have changed or gone"

# shellcheck disable=SC2016  # the backquotes are Markdown's
sed -n '/^```c$/,/^```$/{/^```/!p}' README.md >"$scratch/counter.c"
read -ra flags < <(PKG_CONFIG_PATH=$old/lib/pkgconfig pkg-config --cflags --libs leasefence \
    leasefence-guard libpq libuv)
mkdir "$scratch/bin"
compile() {
    cc -D_GNU_SOURCE -pthread -o "$scratch/bin/$1" "${@:2}" "${flags[@]}"
}
compile counter "$scratch/counter.c"
compile poll-daemon examples/election/{poll-daemon,candidate}.c
compile uv-daemon examples/election/{uv-daemon,candidate}.c
compile store-server examples/store/server.c
compile store-client examples/store/client.c
compile flash-sale examples/flash-sale/*.c

# With the release's libraries gone, the programs can only load the copy's.
cd "$scratch/bin"
rm -r "$old" "$scratch/source"
LD_LIBRARY_PATH=$new/lib "${TEST_BUILD_DIR:?must name the build directory}/tests/package/released"
