#!/usr/bin/env bash
# debian.sh TARBALL
# Builds the Debian packages, unpacks them away from the source, and uses them on a real etcd.
set -euo pipefail
source_dir=$(cd "$(dirname "$0")/../.." && pwd)
tarball=$(realpath "${1:?name the tarball}")
# shellcheck source=tests/harness/harness.sh
. "$source_dir/tests/harness/harness.sh"
trap 'echo "$0: line $LINENO failed" >&2' ERR

cd "$SCRATCH"
mkdir source root
tar -xf "$tarball" -C source --strip-components=1
DPKG_GENSYMBOLS_CHECK_LEVEL=4 env -C source dpkg-buildpackage --build=binary --no-sign &>log ||
    { tail -40 log && exit 1; }
lintian --allow-root --fail-on error ./*.changes
for package in *.deb; do
    dpkg-deb --extract "$package" root
done
cp source/examples/autotools/counter.c .
rm -rf source

libdir=$SCRATCH/root/usr/lib/$(gcc -print-multiarch)
export LD_LIBRARY_PATH=$libdir
read -ra flags < <(PKG_CONFIG_PATH=$libdir/pkgconfig \
    pkg-config --define-variable=prefix="$SCRATCH/root/usr" --cflags --libs leasefence leasefence-guard)
cc counter.c -o counter "${flags[@]}"

cluster_start --members 1
export LEASEFENCE_ENDPOINTS=$ENDPOINTS
./counter
root/usr/bin/leasefence run job -- ./counter
[[ $(<counter.txt) == 2 ]]
