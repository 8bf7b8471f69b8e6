#!/usr/bin/env bash
# `transfer`, with `elect` as the candidates.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

# Notes its start in the file terms. After TERM it exits once the file may-stop exists.
DRAINS='trap "touch draining; until [ -e may-stop ]; do sleep 0.05; done; exit" TERM
    echo "$0 $LEASEFENCE_TOKEN" >>terms; while :; do sleep 0.05; done'

declare -A pids

# stand VALUE SCRIPT [OPTION...]: returns once it is in the queue.
stand() {
    local count
    count=$(cluster count "$NAME/")
    start leasefence elect --value "$1" "${@:3}" "$NAME" -- sh -c "$2" "$1" 2>>"$1.log"
    pids[$1]=$!
    wait_until has_keys "$NAME/" $((count + 1))
}

leads() {
    [[ $(leasefence leader "$NAME" 2>/dev/null) == "$1" ]]
}

test_the_lead_goes_round_and_everyone_stays_a_candidate() {
    refuses 1 "nobody leads" transfer "$NAME"
    touch may-stop
    local value count=1
    for value in a b c; do stand $value "$DRAINS"; done
    wait_until has_lines terms 1
    refuses 1 'no candidate has the value "d"' transfer --to d "$NAME"
    refuses 64 "above 0" transfer -w 0 "$NAME"
    for value in c a b; do
        exits 0 leasefence transfer --to $value "$NAME"
        wait_until has_lines terms $((++count))
        equal "$(tail -1 terms)" "$value $(<out)"
        exits 0 leasefence transfer --to $value "$NAME"
        equal "$(tail -1 terms)" "$value $(<out)"
    done
    exits 0 leasefence transfer "$NAME"
    wait_until has_lines terms 5
    not leads b
    sort -c -n -u -k2 terms
    wait_until has_keys "$NAME/" 3
}

test_a_frozen_target_or_etcdctl_in_between_leaves_the_leader_alone() {
    stand a "$DRAINS" --ttl 60
    start "${ETCDCTL[@]}" elect "$NAME" foreign
    wait_until has_keys "$NAME/" 2
    stand b "$DRAINS" --ttl 60
    refuses 75 'the candidate "foreign"' transfer --connect-timeout 3s --to b "$NAME"
    kill -STOP "${pids[b]}"
    refuses 75 'the target "b"' transfer -w 2s --to b "$NAME"
    [[ ! -e draining ]]
    equal "$(<terms)" "a $(token_of "$NAME")"
    has_keys "$NAME/" 3
}

test_a_later_loss_is_not_blamed_on_an_earlier_transfer() {
    touch may-stop
    stand a "$DRAINS" --ttl 3
    stand b "$DRAINS"
    wait_until has_lines terms 1
    exits 0 leasefence transfer --to b "$NAME"
    exits 0 leasefence transfer --to a "$NAME"
    wait_until has_lines terms 3
    kill -STOP "${pids[a]}"
    wait_until leads b
    kill -CONT "${pids[a]}"
    wait_until has a.log "lost the lead"
    not grep "lost the lead.*transferred" a.log
}

test_a_drain_may_outlast_the_ttl() {
    stand a "$DRAINS" --ttl 3 --drain-time 5m
    stand b "$DRAINS"
    wait_until has_lines terms 1
    refuses 75 "has not finished draining" transfer -w 4s "$NAME"
    equal "$(<terms)" "a $(token_of "$NAME")"

    # The transfer is off, so the command starts again in the same term.
    touch may-stop
    wait_until has_lines terms 2
    equal "$(uniq terms)" "a $(token_of "$NAME")"
    exits 0 leasefence transfer "$NAME"
    leads b
}

test_a_signal_calls_the_transfer_off() {
    stand a "$DRAINS" --drain-time 5m
    stand b "$DRAINS"
    wait_until has_lines terms 1
    start leasefence transfer --ttl 10m "$NAME"
    wait_until test -e draining
    kill -TERM $!
    ends_with 143 $!
    has_keys "$NAME/" 2
    touch may-stop
    wait_until has_lines terms 2
    leads a
}

test_the_drain_time_bounds_a_drain_that_never_ends() {
    stand a "$DRAINS" --drain-time 200ms
    stand b "$DRAINS"
    wait_until has_lines terms 1
    exits 0 leasefence transfer "$NAME"
    leads b
    wait_until has_keys "$NAME/" 2
}

test_a_command_that_was_cut_off_does_not_get_its_token_again() {
    stand a 'trap "touch draining" TERM; echo "$$ $LEASEFENCE_TOKEN" >>terms; while :; do sleep 0.05; done' --drain-time 5m
    stand b "$DRAINS"
    wait_until has_lines terms 1
    start leasefence transfer "$NAME" 2>message
    local asker=$!
    wait_until test -e draining
    kill -TERM "${pids[b]}"
    ends_with 75 $asker
    has message 'the target "b"'
    kill -KILL "$(cut -d' ' -f1 terms)"
    wait_until has_lines terms 2
    sort -c -n -u -k2 terms
}

tree_of() {
    local child
    echo "$1"
    for child in $(ps -o pid= --ppid "$1" || true); do tree_of "$child"; done
}

# Each leader counts in a guarded file, and notes the counts that were acknowledged.
test_no_acknowledged_write_is_lost_under_faults() {
    local counts='while :; do
        n=$(leasefence file read count) && leasefence file write count -- echo $((n + 1)) &&
            echo $((n + 1)) >>acknowledged
    done'
    local value fault leader target asker frozen
    echo 0 >count
    touch acknowledged
    for value in a b c; do stand $value "$counts" --ttl 3; done
    for fault in none leader target asker etcd none; do
        wait_until has_keys "$NAME/" 3
        wait_until has_lines acknowledged $(($(wc -l <acknowledged) + 3))
        leader=$(leasefence leader "$NAME")
        target=$(tr abc cab <<<"$leader")
        start leasefence transfer --ttl 3 --to "$target" "$NAME" >token 2>>transfer.log
        asker=$!
        case $fault in
        leader | target)
            # With its supervisor frozen too, only the guard stops a leader's late write.
            mapfile -t frozen < <(tree_of "${pids[${!fault}]}")
            kill -STOP "${frozen[@]}" 2>/dev/null || true
            wait_until gone $asker
            wait_until has_keys "$NAME/" 2
            wait_until has_lines acknowledged $(($(wc -l <acknowledged) + 1))
            kill -CONT "${frozen[@]}" 2>/dev/null || true
            ;;
        asker)
            wait_until has "$leader.log" "for a transfer"
            kill -KILL $asker 2>/dev/null || true
            ;;
        etcd)
            cluster kill 0
            cluster restart 0
            ;;
        esac
        wait $asker || [[ $fault != none ]] || die "$(tail -1 transfer.log)"
        for value in a b c; do : >$value.log; done
    done
    for value in a b c; do kill -TERM "${pids[$value]}"; done
    for value in a b c; do wait_until gone "${pids[$value]}"; done
    equal "$(sort -n acknowledged | uniq -d)" ""
    (($(<count) >= $(sort -n acknowledged | tail -1)))
}

use_cluster
run_tests
