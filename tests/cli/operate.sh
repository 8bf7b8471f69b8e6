#!/usr/bin/env bash
# `status`, `break` and `doctor`.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

test_status_shows_holder_and_queue() {
    hold --ttl 5m --label nightly "$NAME/a"
    local holder=$! token
    token=$(token_of "$NAME/a")
    start leasefence run --shared "$NAME/a" -- true
    local waiter=$!
    wait_until has_keys "$NAME/a/" 2
    hold --permits 3 "$NAME/b"
    cluster put "$NAME/config/colour" blue
    cluster put "$NAME/services/web" address "$(cluster grant 60)"

    leasefence status "$NAME/" >table
    equal "$(wc -l <table)" 4
    grep -Eq "^LOCK +STATE +MODE +TOKEN +LEASE +SINCE +WHO$" table
    grep -Eq "^$NAME/a +holds +exclusive +$token +[0-9]{3}s +2[-0-9T:]+Z +$HOSTNAME:$holder nightly \(held up to [0-9]+s\)$" table
    grep -Eq "^$NAME/a +waits +shared +- .*:$waiter true$" table
    grep -Eq "^$NAME/b +holds +counted/3 " table

    leasefence status --json "$NAME/" >json
    equal "$(jq -c '.locks[0].holders[] | [.token, .host, .pid, .label]' json)" \
        "[\"$token\",\"$HOSTNAME\",$holder,\"nightly\"]"
    equal "$(jq -c '[.locks[] | [.holders[].permits], [.waiters[].mode]]' json)" '[[null],["shared"],[3],[]]'
    equal "$(leasefence status --json nothing)" '{"locks":[]}'
    stop $!
    stop $holder
    ends_with 0 $waiter
}

test_a_request_for_several_names_waits_until_it_has_all() {
    local busy="$NAME/\"billing"
    hold "$busy"
    local holder=$!
    start leasefence run --shared "$NAME/a" "$busy" -- linger pids
    local both=$!
    wait_until has_keys "$NAME/a/" 1
    hold --shared "$NAME/a"

    leasefence status "$NAME/a" >table
    grep -Eq "^$NAME/a +waits +shared +- .*:$both linger \(waits for $busy\)$" table
    leasefence status --json "$NAME/" >json
    equal "$(jq -c '[.locks[] | [.holders[].pid], [.waiters[].pid]]' json)" "[[$holder],[$both],[$!],[$both]]"
    equal "$(jq -r '.locks[1].waiters[0].waits_for' json)" "$busy"
    stop $holder
    wait_until test -s pids
    equal "$(leasefence status "$NAME/" | grep -c " holds .*:$both ")" 2
    stop $!
    stop $both
}

test_status_and_a_run_that_gives_up_say_who_holds() {
    start leasefence run "$NAME/lock" -- "$(command -v linger)" secret
    local holder=$!
    start leasefence elect "$NAME/election" -- linger pids
    wait_until test -s secret -a -s pids
    leasefence status "$NAME/" >table
    has table "candidate \"$HOSTNAME:$!\""
    not has table secret
    refuses 75 "held by $HOSTNAME:$holder linger, with token $(token_of "$NAME/lock")" run -n "$NAME/lock" -- true
    refuses 75 "held by candidate" run -w 100ms free "$NAME/election" -- true
    exits 0 leasefence run -n -E 0 "$NAME/lock" -- true
    [[ ! -s err ]]
    exits 0 leasefence run outer -- env leasefence run inner -- leasefence status --json inner
    equal "$(jq -r '.locks[0].holders[0].label' out)" leasefence
    stop $!
    stop $holder
}

test_names_and_labels_stay_text() {
    local text=$'\e]0;x\a\n"\\\xc2\x9b\xe6\x97\xa5\xe6\x9c\xac'
    hold --label "$text" "$NAME$text"$'\xff\xed\xa0\x80\xf4\x90\x80\x80\xe6\x97'
    leasefence status "$NAME" >table
    equal "$(wc -l <table)" 2
    has table '\x1b]0;x\x07\x0a"\\xc2\x9b日本\xff\xed\xa0\x80\xf4\x90\x80\x80\xe6\x97 '
    leasefence status --json "$NAME" >json
    equal "$(jq -r '.locks[0].holders[0].label' json)" "$text"
    [[ $(jq -r '.locks[0].name_hex' json) == *e69cacffeda080f4908080e697 ]]
    for file in table json; do
        iconv -f UTF-8 -t UTF-16 "$file" >/dev/null
        LC_ALL=C.UTF-8 not grep -qa '[[:cntrl:]]' "$file"
    done
    stop $!
}

test_json_keeps_64_bit_numbers_exact() {
    cluster put "$NAME/20000000000001" '' "$(cluster grant 60 9007199254740993)"
    equal "$(leasefence status --json "$NAME" | jq -r '.locks[].holders[] | .lease + " " + (.token | type)')" \
        "9007199254740993 string"
}

# No cluster counts that far in a test, so a fake member gives the key.
test_json_keeps_a_64_bit_token_exact() {
    local fake
    fake=$(proxy start)
    proxy answer-body "$fake" '{"header":{"cluster_id":"1","revision":"9007199254740995","raft_term":"2"},
        "ID":"31","TTL":"9","count":"1","kvs":[{
        "key":"'"$(printf job/1f | base64)"'","lease":"31","create_revision":"9007199254740993",
        "mod_revision":"9007199254740993"}]}'
    exits 0 leasefence status --transport gateway --endpoints "$fake" --json
    equal "$(jq -r '.locks[].holders[].token' out)" 9007199254740993
}

test_watch_lists_again_and_outlasts_an_outage() {
    local link
    link=$(proxy start "$ENDPOINTS")
    start leasefence status --endpoints "$link" --connect-timeout 2s --watch --json "$NAME" >frames 2>message
    local watcher=$!
    wait_until has frames '{"locks":[]}'
    proxy cut "$link"
    wait_until test -s message
    proxy heal "$link"
    hold "$NAME"
    wait_until has frames "$NAME"
    stop $!
    stop $watcher
}

test_break_needs_the_holders_token() {
    exits 1 leasefence break --token 5 "$NAME"
    hold "$NAME" 2>message
    local holder=$! token
    token=$(token_of "$NAME")
    start leasefence run "$NAME" -- true
    wait_until has_keys "$NAME/" 2
    refuses 79 "$token" break --token "$(($(cluster revision) + 1))" "$NAME"
    has_keys "$NAME/" 2
    leasefence break --token "$token" "$NAME"
    ends_with 79 $holder
    ends_with 0 $!
}

test_break_removes_a_frozen_waiter_for_several_names_at_once() {
    hold "$NAME/busy"
    local holder=$!
    start leasefence run --ttl 10m "$NAME/free" "$NAME/busy" -- true
    wait_until has_keys "$NAME/" 3
    kill -STOP $!
    timeout 30 leasefence break --token "$(token_of "$NAME/free")" "$NAME/free"
    has_keys "$NAME/" 1
    kill -CONT $!
    stop $holder
    ends_with 0 $!
}

test_doctor_describes_a_healthy_cluster() {
    local version
    version=$("${ETCDCTL[@]}" endpoint status -w json | jq -r '.[0].Status.version')
    exits 0 leasefence doctor
    grep -Eq "^  transport +${LEASEFENCE_TRANSPORT:-g}" out
    grep -Eq "^  version +$version$" out
    grep -Eq '^  round trip +[0-9.]+ ms$' out
    grep -Eq '^  TLS +off$' out
    has out "1 of 1 endpoints usable"
    not has out "outlast"
    [[ $version != 3.4.2? ]] || has out "(fixed in 3.4.31)"
}

test_doctor_warns_of_a_short_ttl() {
    exits 0 leasefence doctor --ttl 1s
    has out "raised to 2s"
    has out "below 5s"
}

test_doctor_names_a_dead_endpoint() {
    local dead
    dead=127.0.0.1:$(free_port)
    exits 69 leasefence doctor --connect-timeout 2s --endpoints "$dead , $ENDPOINTS"
    grep -A1 -x "$dead" out | grep -q error
    has out "1 of 2 endpoints usable"
}

test_doctor_notices_two_clusters() {
    # A harness runs one cluster at a time.
    exits 78 bash -c '. "$TEST_SOURCE_DIR/tests/harness/harness.sh"; cluster_start
        leasefence doctor --endpoints "$0,$ENDPOINTS"; exit' "$ENDPOINTS"
    equal "$(grep '^  cluster' out | sort -u | wc -l)" 2
    has out "different clusters"
}

test_doctor_recognises_proxies() {
    exits 0 leasefence doctor
    not has out route
    exits 0 leasefence doctor --endpoints "$(proxy start "$ENDPOINTS")"
    has out "a balancer"
    [[ ${LEASEFENCE_TRANSPORT:-} == grpc ]] || return 0 # that proxy has no gateway
    local address
    address=127.0.0.1:$(free_port)
    start "${ETCD:-etcd}" grpc-proxy start --endpoints "$ENDPOINTS" --listen-addr "$address" \
        --advertise-client-url "$address" 2>log
    exits 0 leasefence doctor --connect-timeout 30s --endpoints "$address"
    has out "etcd grpc-proxy"
}

test_doctor_warns_of_an_expired_certificate() {
    openssl req -config /dev/null -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
        -subj /O=old -keyout key -out request 2>log
    openssl x509 -req -in request -key key -days 0 -out cert 2>log
    exits 69 leasefence doctor --cert cert --key key --endpoints "${ENDPOINTS#*://}" --connect-timeout 300ms
    has out "in cert has expired"
}

test_doctor_counts_the_members() {
    use_cluster --members 3
    exits 0 leasefence doctor
    not has out "not listed"
    local one other
    other=$(cluster endpoint $((($(cluster leader) + 1) % 3)))
    one=$(cluster endpoint "$(cluster leader)")
    exits 0 leasefence doctor --endpoints "$one"
    has out "not listed"
    cluster kill $((($(cluster leader) + 1) % 3))
    exits 0 leasefence doctor --endpoints "$one" --discover true --connect-timeout 2s
    has out "discover cannot use $other"
}

test_doctor_names_an_address_that_discover_leaves_out() {
    cluster_start --auth simple -- --advertise-client-urls http://etcd.invalid:2379
    exits 0 leasefence doctor --endpoints "$ENDPOINTS" --user "root:$ROOT_PASSWORD" --discover true
    has out "discover cannot use http://etcd.invalid:2379: the password would travel in clear"
}

use_cluster --election-ms 1000
run_tests
