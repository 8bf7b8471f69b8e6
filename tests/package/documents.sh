#!/usr/bin/env bash
# documents.sh PREFIX
# Compiles the C in the README and the manual against an installed copy, and follows their links.
set -euo pipefail
cd "$(dirname "$0")/../.."
export PKG_CONFIG_PATH=${1:?name the prefix}/lib/pkgconfig
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
read -ra flags < <(pkg-config --cflags leasefence leasefence-guard)
pages=(README.md CONTRIBUTING.md docs/*.md docs/man/examples.md)

awk -v scratch="$scratch" '
    /^```c$/ { name = FILENAME; gsub(/\//, "-", name); out = scratch "/" name "-" FNR ".c"; next }
    /^```/ { out = "" }
    out { print > out }' "${pages[@]}"
cmp "$scratch"/README.md-*.c examples/autotools/counter.c

for block in "$scratch"/*.c; do
    if grep -q '^int main' "$block"; then
        gcc -Wall -Wextra -Werror -Itests "${flags[@]}" -c "$block" -o "$scratch/program.o"
    else
        # A fragment becomes a function's body, where gcc takes functions too, unless they are static.
        { echo "void fragment(void) {" && sed 's/^static //' "$block" && echo "}"; } >"$block.body"
        gcc -Wall -Wno-unused -Werror -fsyntax-only -include tests/package/fragment.h "${flags[@]}" \
            -xc "$block.body"
    fi
done

anchors() {
    sed -nE 's/^#+ //p' "$1" | tr '[:upper:] ' '[:lower:]-' | tr -cd '[:alnum:]_\n-'
}

status=0
while IFS=: read -r page link; do
    file=${link%%#*}
    file=$(dirname "$page")/${file:-$(basename "$page")}
    if [[ ! -e $file ]] || { [[ $link == *#* ]] && ! grep -qxF -- "${link#*#}" <(anchors "$file"); }; then
        echo "$page: the link $link leads nowhere" >&2
        status=1
    fi
done < <(grep -oP '\]\(\K(?!https?:)[^)]+' "${pages[@]}")
exit "$status"
