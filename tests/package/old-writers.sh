#!/usr/bin/env bash
# old-writers.sh PREFIX
# The file guard of the first release, built from git's history, shares a file with an installed
# copy. Each reads the other's mark, and cuts off the other's writer in the middle of a write.
set -euo pipefail
release=225ff87
source_dir=$(cd "$(dirname "$0")/../.." && pwd)
new=$(realpath "${1:?name the prefix}")/bin/leasefence
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "$0: line $LINENO failed" >&2' ERR
export LEASEFENCE_SINGLE_HOST=true
cd "$scratch"

git -C "$source_dir" archive "$release" lib | tar -x
cc -D_GNU_SOURCE -Ilib -pthread -o old-writer lib/guard/*.c lib/util/error.c -xc - <<'C'
#include <leasefence-guard.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    const int code = argc == 2 ? lf_file_write_fd("data", "job", atoll(argv[1]), 0) : LF_EINVAL;
    return code == LF_ESTALE ? 79 : code != 0;
}
C

# write old|new TOKEN: replaces the file with standard input, and prints the exit status.
write() {
    local status=0
    case $1 in
    old) ./old-writer "$2" || status=$? ;;
    new) "$new" file write --lock job --token "$2" data -- cat 2>/dev/null || status=$? ;;
    esac
    echo "$status"
}

# overtake SLOW QUICK TOKEN
overtake() {
    local token=$3 give_up=$((SECONDS + 30))
    [[ $(write "$1" "$token" <<<first) == 0 ]]
    [[ $(write "$2" $((token - 1)) <<<stale) == 79 ]]
    [[ $(write "$2" "$token" <<<equal) == 0 ]]
    # The slow writer's input ends only after the quick one has written.
    {
        echo stale
        until compgen -G ".data.leasefence/v1/$token/tmp-*" >/dev/null; do
            ((SECONDS < give_up))
            sleep 0.01
        done
        write "$2" $((token + 1)) <<<later >quick
    } | write "$1" "$token" >slow
    [[ $(<quick) == 0 && $(<slow) == 79 && $(<data) == later ]]
    [[ $(write "$1" "$token" <<<stale) == 79 && $("$new" file mark data) == $((token + 1)) ]]
}

overtake old new 5
overtake new old 9
