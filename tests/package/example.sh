#!/usr/bin/env bash
# example.sh PREFIX
# Builds examples/autotools against an installed copy alone, and runs it on a real etcd.
set -euo pipefail
source_dir=$(cd "$(dirname "$0")/../.." && pwd)
prefix=${1:?name the prefix}
# shellcheck source=tests/harness/harness.sh
. "$source_dir/tests/harness/harness.sh"
trap 'echo "$0: line $LINENO failed" >&2' ERR

cp -r "$source_dir/examples/autotools" "$SCRATCH/counter"
cd "$SCRATCH/counter"
ACLOCAL_PATH=$prefix/share/aclocal autoreconf --install
without=$(PKG_CONFIG_LIBDIR=$SCRATCH PKG_CONFIG_PATH='' ./configure 2>&1 || true)
[[ $without == *"error: leasefence 0.1.0 or later is missing"* ]]

export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
./configure --quiet LDFLAGS="-Wl,-rpath,$prefix/lib"
make --silent
read -ra static < <(pkg-config --static --cflags --libs leasefence leasefence-guard |
    sed -E 's/-l(leasefence[a-z-]*)/-l:lib\1.a/g')
cc counter.c "${static[@]}" -o static-counter
[[ $(ldd static-counter) != *leasefence* ]]

cluster_start --members 1
export LEASEFENCE_ENDPOINTS=$ENDPOINTS
counters=()
for program in counter static-counter counter static-counter counter static-counter; do
    "./$program" &
    counters+=($!)
done
for counter in "${counters[@]}"; do
    wait "$counter"
done
[[ $(<counter.txt) == 6 ]]

# The installed command shares the guard: once it has raised the mark, the program is stale.
"$prefix/bin/leasefence" file claim --lock counter --token 1000000 counter.txt
refusal=$(./counter 2>&1) && exit 1
[[ $refusal == *1000000* && $(<counter.txt) == 6 ]]
