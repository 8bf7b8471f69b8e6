#!/usr/bin/env bash
# The command with TLS and passwords.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

PASSWORD='s3cret: with spaces'

test_a_password_reaches_neither_the_command_nor_proc() {
    local spy=(sh -c 'env; wrapper=$(cut -d" " -f4 /proc/$PPID/stat)
        cat /proc/$PPID/cmdline /proc/$PPID/environ /proc/$wrapper/cmdline /proc/$wrapper/environ')
    {
        leasefence run --verbose --user "app:$PASSWORD" app/job -- "${spy[@]}"
        leasefence "--user=app:$PASSWORD" elect app/job -- "${spy[@]}"
        LEASEFENCE_USER=app:$PASSWORD ETCDCTL_USER=other:$PASSWORD leasefence run app/job -- "${spy[@]}"
        ETCDCTL_USER=app:$PASSWORD leasefence run app/job -- "${spy[@]}"
        ETCDCTL_USER=app ETCDCTL_PASSWORD=$PASSWORD leasefence run app/job -- "${spy[@]}"
    } >seen 2>&1
    equal "$(grep -acx LEASEFENCE_USER=app seen)" 5
    has seen app/job
    not has seen s3cret
}

test_wrong_credentials_give_77() {
    refuses 77 app run --user app:hunter2 app/job -- touch ran
    not has err hunter2
    exits 77 leasefence run app/job -- touch ran
    exits 77 leasefence run --user "app:$PASSWORD" elsewhere -- touch ran
    exits 77 leasefence elect --user "app:$PASSWORD" elsewhere -- touch ran
    exits 77 leasefence leader --user "app:$PASSWORD" --follow elsewhere
    exits 77 leasefence doctor --user app:hunter2
    [[ ! -e ran ]]
}

test_a_password_file_serves_nested_calls_from_any_directory() {
    for ending in '' $'\n' $'\r\n'; do
        printf %s "$PASSWORD$ending" >password
        leasefence run --user app --password-file password app/job -- \
            sh -c 'cd / && leasefence put app/key value'
    done
    refuses 64 nowhere run --user app --password-file nowhere app/job -- true
}

test_a_holder_warns_of_a_password_file_that_it_cannot_use() {
    echo "$PASSWORD" >password
    start leasefence run --user app --password-file password app/job -- linger running 2>log
    wait_until test -s running
    rm password
    wait_until grep -q "keeping the old credentials" log
    stop $!
}

test_the_subcommands_for_scripts_work_without_seeing_a_password() {
    echo "$PASSWORD" >password
    export LEASEFENCE_USER=app LEASEFENCE_PASSWORD_FILE=password
    exits 0 leasefence run app/job -c 'set -e; leasefence check; leasefence put app/n 5
        leasefence get app/n; leasefence get --prefix app/n; leasefence delete app/n
        leasefence leader --token app/job; env; cat /proc/$$/cmdline'
    has out $'5app/n\t5'
    not has out s3cret
    refuses 77 '".leasefence/once/app/job"' run --once-per 1d app/job -- touch ran
    [[ ! -e ran ]]
    "${ETCDCTL[@]}" role grant-permission app --prefix=true readwrite .leasefence/once/app/ >granted
    exits 0 leasefence run --once-per 1d app/job -- true
    exits 0 leasefence once app/job
    exits 0 leasefence once --clear app/job
}

test_a_piped_password_serves_the_revoke_for_a_killed_wrapper() {
    start leasefence run --ttl 5m --user app --password-file <(echo "$PASSWORD") app/piped -- linger pids
    wait_until test -s pids
    kill -KILL $!
    wait_until has_keys app/piped/ 0
}

test_doctor_reports_tls_and_auth() {
    exits 0 leasefence doctor --user "app:$PASSWORD"
    grep -Eq '^  TLS +server verified, with a client certificate$' out
    grep -Eq '^  auth +accepted$' out
    LEASEFENCE_CACERT='' exits 69 leasefence doctor --user "app:$PASSWORD"
    grep -qi '^  error.*\(certificate\|TLS\|SSL\)' out
}

# A fake member counts a request only if it is the gateway's, and in clear.
test_tls_is_used_wherever_it_was_asked_for() {
    unset LEASEFENCE_CACERT LEASEFENCE_CERT LEASEFENCE_KEY
    export LEASEFENCE_USER=app:$PASSWORD LEASEFENCE_CONNECT_TIMEOUT=1s LEASEFENCE_TRANSPORT=gateway
    local fake dead
    fake=$(proxy start)
    dead=https://127.0.0.1:$(free_port)
    export LEASEFENCE_ENDPOINTS=${fake#*://}
    refuses 64 "write https://" status --endpoints "http://${fake#*://}" --cacert "$CLUSTER_DIR/ca.crt"
    equal "$(proxy count "$fake" accepted)" 0
    ETCDCTL_INSECURE_TRANSPORT=false exits 69 leasefence status
    exits 69 leasefence doctor --endpoints "$LEASEFENCE_ENDPOINTS,$dead"
    grep -qx "https://$LEASEFENCE_ENDPOINTS" out
    (($(proxy count "$fake" accepted) > 0))
    equal "$(proxy count "$fake" requests)" 0
    exits 69 leasefence status
    (($(proxy count "$fake" requests) > 0))
}

test_unusable_certificates_are_named() {
    echo text >plain
    refuses 64 plain status --cacert plain
    refuses 64 directory status --cert . --key .
    refuses 64 "private key" status --key "$LEASEFENCE_CERT"
}

test_the_gateway_explains_a_certificate_with_a_cn() {
    cluster certificate app
    refuses 69 "common name" run --transport gateway --connect-timeout 2s \
        --cert "$CLUSTER_DIR/user-app.crt" --key "$CLUSTER_DIR/user-app.key" \
        --user "app:$PASSWORD" app/job -- true
    grep -qi grpc err
}

use_cluster --client-certs --auth simple
cluster add-user app "$PASSWORD" app/
export LEASEFENCE_CACERT=$CLUSTER_DIR/ca.crt
export LEASEFENCE_CERT=$CLUSTER_DIR/client.crt LEASEFENCE_KEY=$CLUSTER_DIR/client.key
run_tests
