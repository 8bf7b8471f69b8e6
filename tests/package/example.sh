#!/usr/bin/env bash
# example.sh PREFIX
# Builds the README's program against an installed copy alone, with autotools, CMake and Meson, and
# runs it on a real etcd.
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
[[ $without == *"error: leasefence 0.2.0 or later is missing"* ]]

export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
./configure --quiet LDFLAGS="-Wl,-rpath,$prefix/lib"
make --silent
read -ra static < <(pkg-config --static --cflags --libs leasefence leasefence-guard |
    sed -E 's/-l(leasefence[a-z-]*)/-l:lib\1.a/g')
cc counter.c "${static[@]}" -o static-counter
[[ $(ldd static-counter) != *leasefence* ]]

cmake -S "$source_dir/examples/cmake" -B cmake -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build cmake >/dev/null
meson setup meson "$source_dir/examples/meson" >/dev/null
meson compile -C meson >/dev/null

cluster_start --members 1
export LEASEFENCE_ENDPOINTS=$ENDPOINTS
counters=()
for program in counter static-counter counter static-counter cmake/counter meson/counter; do
    "./$program" &
    counters+=($!)
done
for counter in "${counters[@]}"; do
    wait "$counter"
done
[[ $(<counter.txt) == 6 ]]

# What it cannot read or understand, it leaves alone. Root gives up reading whatever it likes.
unprivileged=()
((EUID != 0)) || unprivileged=(setpriv '--bounding-set=-dac_override,-dac_read_search')
chmod 0200 counter.txt
refusal=$("${unprivileged[@]}" ./counter 2>&1) && exit 1
chmod 0644 counter.txt
[[ $refusal == *"Permission denied"* && $(<counter.txt) == 6 ]]
for text in '' six '6 7' 99999999999999999999; do
    echo "$text" >counter.txt
    refusal=$(./counter 2>&1) && exit 1
    [[ $refusal == *"other than a count"* && $(<counter.txt) == "$text" ]]
done
printf '5\r\n' >counter.txt
./counter

# The installed command shares the guard: once it has raised the mark, the program is stale.
"$prefix/bin/leasefence" file claim --lock counter --token 1000000 counter.txt
refusal=$(./counter 2>&1) && exit 1
[[ $refusal == *1000000* && $(<counter.txt) == 6 ]]

# The manual's fragment for a file, as the body of a program.
{
    echo '#include "fragment.h"'
    echo 'int main(int argc, char **argv) { const int64_t token = atoll(argv[1]);'
    echo 'const void *content = argv[argc - 1]; const size_t size = strlen(content);'
    # shellcheck disable=SC2016  # the backquotes are Markdown's
    sed -n '/^## A file$/,/^```$/p' "$source_dir/docs/guard-library.md" | sed '1,/^```c$/d; $d'
    echo '}'
} >ledger.c
cc -I"$source_dir/tests/package" ledger.c "${static[@]}" -o add-to-ledger
./add-to-ledger 5 one
./add-to-ledger 7 two
refusal=$(./add-to-ledger 5 stale 2>&1) && exit 1
[[ $refusal == *"stale token 5"* && $(<ledger) == onetwo ]]
