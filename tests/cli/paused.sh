#!/usr/bin/env bash
# Holders that are frozen whole, supervisor included, and write when they wake.
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

# A worker reads the set, adds its item, and writes it back. It acknowledges what it believes saved.
write_worker() {
    cat >worker <<'END'
if [ "$GUARD" = off ]; then
    items=$(cat set && echo "$1") || exit
else
    items=$(leasefence file read set && echo "$1") || exit
fi
if [ "$2" = pause ]; then
    # In one step: a supervisor that outran the rest would rightly kill a holder that is late.
    wrapper=$(sed -n 's/^PPid:.//p' /proc/$PPID/status)
    echo $$ >"pid.$1"
    kill -STOP "$wrapper" $PPID $$
fi
if [ "$GUARD" = off ]; then
    echo "$items" >set
else
    leasefence file write set -- echo "$items" || exit
fi
echo "$1" >>acknowledged
END
}

# Leaves in the file lost the acknowledged items that the set lacks.
play() {
    write_worker
    touch set acknowledged
    for round in 1 2; do
        start leasefence run --ttl 3s "$NAME" -- sh worker "slow$round" pause
        local wrapper=$! worker
        wait_until test -s "pid.slow$round"
        worker=$(<"pid.slow$round")
        wait_until is_stopped "$worker"
        leasefence run "$NAME" -- sh worker "quick$round" prompt
        kill -CONT "$worker"
        wait_until gone "$worker"
        kill -CONT "$wrapper"
        ends_with 79 "$wrapper"
    done
    comm -23 <(sort acknowledged) <(sort set) >lost
}

test_without_the_guard_acknowledged_items_are_lost() {
    GUARD=off play
    equal "$(xargs <lost)" "quick1 quick2"
}

test_with_the_guard_no_acknowledged_item_is_lost() {
    GUARD=on play
    equal "$(xargs <acknowledged)" "quick1 quick2"
    [[ ! -s lost ]]
}

use_cluster
run_tests
