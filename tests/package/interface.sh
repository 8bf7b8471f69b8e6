#!/usr/bin/env bash
# interface.sh PREFIX
# Checks an installed copy: headers, exports, constants and manual pages.
set -euo pipefail
export LC_ALL=C
here=$(cd "$(dirname "$0")" && pwd)
prefix=${1:?name the prefix}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
    echo "$0: $*" >&2
    exit 1
}

for header in "$prefix"/include/*.h; do
    for compiler in "gcc -xc -std=c99" "clang -xc -std=c99" "g++ -xc++ -std=c++11"; do
        $compiler -pedantic -Wall -Wextra -Werror -fsyntax-only "$header"
    done
done

for module in leasefence leasefence-guard leasefence-s3; do
    library=$prefix/lib/lib$module
    gcc -E -P "$prefix/include/$module.h" | grep -v '^typedef' | grep -oE '\blf_[a-z0-9_]+\(' |
        tr -d '(' | sort >"$scratch/declared"
    nm -D --defined-only "$library.so" | awk '$2 != "A" { print $3 }' >"$scratch/versioned"
    [[ -s $scratch/declared ]] || fail "$module.h declares nothing"
    ! grep -v '@@LEASEFENCE_' "$scratch/versioned" || fail "lib$module exports these without a version"
    cut -d@ -f1 "$scratch/versioned" | sort | diff "$scratch/declared" - ||
        fail "$module.h (<) and the exports of lib$module (>) differ"

    # A static link shares one namespace with the program.
    nm -g --defined-only "$library.a" | awk 'NF == 3 { print $3 }' >"$scratch/global"
    ! grep -Ev '^lfi?_' "$scratch/global" || fail "lib$module.a defines these without our prefix"

    while read -r name; do
        grep -qsw "$name" "$prefix/share/man/man3/$name.3" || fail "$name has no manual page"
    done <"$scratch/declared"
done

# Result codes and limits are in no signature, so a comparison of ABIs cannot see them.
{
    echo '#include <leasefence.h>'
    echo '#include <leasefence-guard.h>'
    sed -E 's/^([A-Z_]+) (.*)/_Static_assert(\1 == \2, "\1");/' "$here/constants.txt"
} | gcc -I"$prefix/include" -xc -fsyntax-only -
cat "$prefix"/include/*.h | grep -oE '\bLF_[A-Z_]{3,}\b' | grep -v ^LF_VERSION | sort -u |
    diff <(cut -d' ' -f1 "$here/constants.txt") - || fail "constants.txt (<) and the headers (>) differ"

version=$(echo 'LF_VERSION_MAJOR LF_VERSION_MINOR LF_VERSION_PATCH' |
    gcc -E -P -imacros "$prefix/include/leasefence-error.h" - | xargs | tr ' ' .)
grep -qx "Version: $version" "$prefix"/lib/pkgconfig/leasefence.pc || fail "the headers say $version"

find "$prefix/share/man" -type f -exec mandoc -Tlint -Wwarning {} +
