#!/usr/bin/env bash
# The harness does what other tests rely on: its faults bite, its heals heal, and it leaves nothing.
set -euo pipefail
trap 'echo "failed at line $LINENO" >&2' ERR
harness_file=$(dirname "$0")/harness.sh
# shellcheck source=tests/harness/harness.sh
. "$harness_file"

fails() {
    ! "$@"
}

# put_through ENDPOINT KEY [SECONDS]
put_through() {
    "${ETCDCTL[0]}" --endpoints "$1" --dial-timeout "${3:-20}s" --command-timeout "${3:-20}s" \
        put "$2" value 2>&1
}

echo "a killed script leaves no etcd and no files"
# shellcheck disable=SC2016  # the inner shell expands them
facts=$(bash -c '. "$0"; cluster_start; wait; echo "$(cluster pid 0) $CLUSTER_DIR"; kill -KILL $$' \
    "$harness_file" || true)
read -r pid directory <<<"$facts"
wait_until fails grep -qs '^State:.[^Z]' "/proc/$pid/status"
wait_until test ! -e "$directory"

echo "keys, leases and snapshots"
cluster_start
lease=$(cluster grant 60)
cluster put queue/b one "$lease"
snapshot=$(cluster snapshot)
cluster put queue/a two
[[ $(cluster list queue/) == "2 $lease queue/b"$'\n'"3 0 queue/a" ]]
cluster revoke "$lease"
fails cluster get queue/b
cluster restore "$snapshot"
[[ $(cluster get queue/b) == one && $(cluster revision) == 2 ]]

echo "a proxy holds, cuts and answers"
link=$(proxy start "$ENDPOINTS")
put_through "$link" passed
proxy trap "$link" steal-request any stolen
fails put_through "$link" stolen
has_keys stolen 0
proxy heal "$link"
wait_until has_keys stolen 1
proxy trap "$link" cut-reply any unanswered
fails put_through "$link" unanswered
wait_until has_keys unanswered 1
proxy black-hole "$link"
fails put_through "$link" lost 0.3
proxy heal "$link"
proxy answer-error "$link" 7 "fake refusal"
[[ $(put_through "$link" refused || true) == *"fake refusal"* ]]
has_keys lost 0

echo "TLS with auth"
cluster_start --client-certs --auth jwt --ipv6
cluster put secret text
[[ $("${ETCDCTL[@]}" get --print-value-only secret) == text ]]

echo "an isolated leader is replaced, and catches up"
cluster_start --members 3 --peer-proxies
leader=$(cluster leader)
cluster isolate "$leader"
[[ $(cluster leader) != "$leader" ]]
cluster put while-isolated text
fails put_through "$(cluster endpoint "$leader")" minority 0.3
cluster rejoin "$leader"
cluster restart "$leader"
put_through "$(cluster endpoint "$leader")" rejoined
