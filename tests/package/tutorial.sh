#!/usr/bin/env bash
# tutorial.sh PREFIX
# Runs the tutorial's commands as written, from its second step on, and compares what they print
# with what it shows. The first step installs and chooses ports: PREFIX and free ports stand for it.
set -euo pipefail
source_dir=$(cd "$(dirname "$0")/../.." && pwd)
prefix=${1:?name the prefix}
# shellcheck source=tests/harness/harness.sh
. "$source_dir/tests/harness/harness.sh"
cd "$SCRATCH"

# blocks LANGUAGE: the C block becomes the command that saves it.
blocks() {
    awk -v fence="\`\`\`$1" '
        /^## 2\./ { started = 1 }
        !started { next }
        $0 == "```" { if (saving) print "END_OF_C"; inside = saving = 0 }
        inside { print }
        $0 == fence { inside = 1 }
        $0 == "```c" && fence == "```sh" { print "cat >daemon.c <<\\END_OF_C"; inside = saving = 1 }
    ' "$source_dir/docs/tutorial.md"
}

fail() {
    tail -n 20 tmp.*/*.log output >&2 || true
    echo "$0: $1" >&2
    exit 1
}

# shellcheck disable=SC2034  # the tutorial reads them
client_ports=("$(free_port)" "$(free_port)" "$(free_port)") \
    peer_ports=("$(free_port)" "$(free_port)" "$(free_port)")
{
    declare -p prefix client_ports peer_ports
    # shellcheck disable=SC2016  # the inner shell expands it
    echo 'trap '\''kill -KILL $(jobs -p) 2>/dev/null || true'\'' EXIT'
    blocks sh
} >steps.sh
TMPDIR=$SCRATCH timeout 90 bash -e steps.sh &>output || fail "a command failed, with status $?"

# Tokens and the winner vary, so any number matches any other.
any_number() {
    sed -E 's/[0-9]+/N/g'
}
any_number <output >printed
blocks text | any_number >shown
grep -q 'stale token' shown || fail "the tutorial shows no refusal"
while read -r line; do
    grep -qF -- "${line% ...}" printed || fail "the tutorial shows a line that was not printed: $line"
done <shown
# An overwritten ledger would have the old leader's line in place of its successor's.
sort --check --stable -n -k6 tmp.*/ledger.txt || fail "the tokens in the ledger fall"
for log in tmp.*/node?.log; do
    node=$(basename "$log" .log)
    (($(grep -c 'has written' "$log") == $(grep -c "^$node " tmp.*/ledger.txt))) ||
        fail "the ledger has lost a line of $node"
done
