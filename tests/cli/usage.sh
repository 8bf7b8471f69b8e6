#!/usr/bin/env bash
# Help, bad input, and the subcommands that need no etcd.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

SUBCOMMANDS=(run elect shards leader transfer status break reap file s3 check get put delete once schema
    doctor advance probe)
LEASEFENCE_ENDPOINTS=127.0.0.1:$(free_port)
export LEASEFENCE_ENDPOINTS

test_every_subcommand_has_help() {
    leasefence --help >overview
    for subcommand in "${SUBCOMMANDS[@]}"; do
        has overview "  $subcommand "
        exits 0 leasefence "$subcommand" --help
        has out "Usage: leasefence $subcommand"
    done
    equal "$(leasefence help run)" "$(leasefence run -h)"
    has overview LEASEFENCE_CONNECT_TIMEOUT
    [[ $(leasefence --version) == "leasefence "[0-9]*.*.* ]]
}

test_manual_and_completion_know_every_option() {
    # shellcheck source=tools/leasefence.bash
    . "$TEST_SOURCE_DIR/tools/leasefence.bash"
    sed 's/\\-/-/g' "$TEST_SOURCE_DIR/tools/leasefence.1" >manual
    offers() {
        COMP_WORDS=(leasefence "$@") COMP_CWORD=$#
        _leasefence
        printf '%s\n' "${COMPREPLY[@]}"
    }
    for subcommand in "${SUBCOMMANDS[@]}"; do
        offers "$subcommand" -- >offered
        for option in $(leasefence "$subcommand" --help | grep -oP '^  (-.,|   ) \K--[a-z-]+'); do
            has manual "$option" || die "the manual lacks $option"
            grep -qx -- "$option" offered || die "completion lacks $subcommand $option"
        done
    done
    equal "$(offers --ttl 5s sta)" status
    equal "$(offers --ttl = 5s schema s)" sqlite
    equal "$(offers file --token 5 cl)" claim
    equal "$(offers run --transport ga)" gateway
    equal "$(offers run job -- none-al)" none-alive
}

test_mistakes_on_the_command_line_are_named() {
    refuses 64 "subcommand is missing"
    refuses 64 '"lock"' lock job
    refuses 64 --colour run --colour job -- true
    refuses 64 --endpoint run --endpoint 127.0.0.1:1 job -- true
    refuses 64 "option -y" run -ny job -- true
    refuses 64 "--ttl needs a value" status --ttl
    refuses 64 "--json takes no value" status --json=yes
    refuses 64 'after "--"' run job true
    refuses 64 'after "--"' run job --
    refuses 64 'after "--"' run job ls -l
    refuses 64 'after "--"' put balance -5
    refuses 64 "missing" run -- true
    refuses 64 "too many" elect a b -- true
    refuses 64 "--token is missing" break job
    refuses 64 "exclude each other" run --shared --permits 2 job -- true
    refuses 64 oracle schema oracle
    refuses 64 'for sqlite' schema mysql --hold
    refuses 64 backslash schema mysql --protect 'a\b' --lock sale
    refuses 64 'goes with mysql' schema sqlite --protect stock --lock sale --column id
    refuses 64 append file append path
}

test_malformed_values_are_named() {
    refuses 64 soon run -w soon job -- true
    refuses 64 "too long" run -w 1000h job -- true
    refuses 64 256 run -E 256 job -- true
    refuses 64 --permits run --permits 1 job -- true
    refuses 64 --max-hold run --max-hold 10ms job -- true
    refuses 64 ttl --ttl=-1 status
    refuses 64 "write --password-file" status --user app --password secret
    refuses 64 endpoints status --endpoints 127.0.0.1:99999
    refuses 64 pigeon --transport pigeon status
    refuses 64 missing.pem run --cacert missing.pem job -- true
    refuses 64 9223372036854775808 break --token 9223372036854775808 job
    LEASEFENCE_TTL=often refuses 64 LEASEFENCE_TTL status
}

test_grace_may_be_a_third_of_the_ttl() {
    refuses 64 third run --ttl 3s --grace 1001ms job -- true
    refuses 64 third elect --grace 4s job -- true
    exits 69 leasefence run --ttl 3s --grace 1s --connect-timeout 100ms -n job -- true
}

test_messages_leave_out_passwords_and_escapes() {
    for mistake in --usr=bob:hunter2 --password=hunter2 "--user bob:hunter2" --user=:hunter2 \
        --endpoints=http://bob:hunter2@127.0.0.1:1; do
        exits 64 leasefence status "$mistake"
        not has err hunter2
    done
    refuses 64 '\x1b[2J\xc2\x9b\xff' $'\e[2J\xc2\x9b\xff'
}

test_with_etcd_down_each_endpoint_is_named() {
    local other
    other=127.0.0.1:$(free_port)
    export LEASEFENCE_CONNECT_TIMEOUT=500ms
    refuses 69 "$other" --endpoints "$LEASEFENCE_ENDPOINTS , $other" run -w 500ms job -- touch ran
    has err "$LEASEFENCE_ENDPOINTS"
    [[ ! -e ran ]]
    exits 69 leasefence run -n -E 0 job -- true
    exits 69 leasefence leader job
    exits 69 leasefence status
    exits 69 leasefence put --lock job --token 5 key value
}

test_schema_prints_each_guard_exactly() {
    leasefence schema postgres | cmp - <(cat "$TEST_SOURCE_DIR"/lib/guard/postgres/{begin,fence,marks,protect,rows,end}.sql)
    leasefence schema mysql | cmp - <(cat "$TEST_SOURCE_DIR"/lib/guard/mysql/{tables,fence,marks,protect}.sql)
    leasefence schema sqlite | cmp - "$TEST_SOURCE_DIR/lib/guard/sqlite.sql"
    LEASEFENCE_TTL=unused leasefence schema redis | cmp - "$TEST_SOURCE_DIR/lib/guard/redis.lua"
    exits 74 sh -c 'leasefence schema postgres >/dev/full'
}

run_tests
