# shellcheck shell=bash
# The test harness for bash scripts. Source it, with TEST_BUILD_DIR naming a build directory in which
# tests/harness/tool is made (`make check` sees to both). It scrubs the environment and sets SCRATCH
# to an empty directory. That directory, the cluster and the proxies go when the script ends, however
# it ends, so no trap is needed. cluster.h, keys.h and proxy.h explain each command.
#
#   cluster_start [--members 3] [--election-ms N] [--on-disk] [--tls] [--client-certs] [--ipv6]
#                 [--auth simple|jwt] [--token-ttl SECONDS] [--gateway-off] [--peer-proxies]
#                 [-- ETCD-FLAG...]
#       Replaces the cluster before it, and sets
#       ENDPOINTS    the members' URLs, with commas
#       ETCDCTL      an array: "${ETCDCTL[@]}" get KEY runs etcdctl as root
#       CLUSTER_DIR  with --tls it holds ca.crt, and client.crt and client.key, which have no CN
#       With --auth, the password of root is $ROOT_PASSWORD.
#
#   cluster freeze|thaw|kill|restart|isolate|rejoin MEMBER      members count from 0
#   cluster endpoint|pid MEMBER
#   cluster leader | stop | snapshot | restore PATH [--new-id]
#   cluster add-user NAME PASSWORD PREFIX
#   cluster certificate CN                  makes $CLUSTER_DIR/user-CN.crt and .key
#   cluster count PREFIX
#   cluster list PREFIX                     lines of CREATE-REVISION LEASE KEY, the oldest first
#   cluster get KEY | delete KEY | revoke LEASE                 status 1 if there is none
#   cluster put KEY VALUE [LEASE] | grant TTL [ID] | revision | compact REVISION
#
#   link=$(proxy start ENDPOINT)            prints the proxy's own endpoint, which also names it
#   fake=$(proxy start)                     a member that is silent until told to answer
#   proxy cut|black-hole|heal "$link"
#   proxy delay "$link" requests|replies|both MS
#   proxy hold "$link" requests|replies|both
#   proxy answer-error "$link" GRPC-CODE MESSAGE
#   proxy answer-body|answer-garbage "$link" TEXT
#   proxy trap "$link" ACTION RPC [PATTERN] such as: drop-reply txn, or hold-request keepalive
#   proxy count "$link" accepted|open|trapped|requests
#
#   free_port                               prints a port on which nothing listens
#   wait_until COMMAND...                   repeats it until it succeeds; status 1 after 30 s
#   has_keys PREFIX COUNT                   such as: wait_until has_keys job/ 2

for harness_name in $(compgen -e); do
    case $harness_name in
    LEASEFENCE_TRANSPORT) ;;
    AWS_* | ETCD_* | ETCDCTL_* | LEASEFENCE_* | *_PROXY | *_proxy | NOTIFY_SOCKET | SYSTEMD_*) unset "$harness_name" ;;
    esac
done
# True of every test, and a container may have nothing but FUSE or 9p for scratch files.
export LEASEFENCE_SINGLE_HOST=true

HARNESS_TOOL=${TEST_BUILD_DIR:?must name the build directory}/tests/harness/tool
# shellcheck disable=SC2034  # for the script that sources this file
ROOT_PASSWORD=root-secret

harness_shell=$BASHPID
SCRATCH=$("$HARNESS_TOOL" serve "$harness_shell") || exit 1

harness() {
    "$HARNESS_TOOL" "$SCRATCH/.harness" "$@"
}

cluster() {
    harness cluster "$@"
}

proxy() {
    harness proxy "$@"
}

free_port() {
    harness port
}

# shellcheck disable=SC2034  # for the script that sources this file
cluster_start() {
    local facts
    facts=$(cluster start "$@") || exit 1
    ENDPOINTS=${facts%%$'\n'*}
    CLUSTER_DIR=${facts#*$'\n'}
    mapfile -t ETCDCTL <<<"$(cluster etcdctl-argv)"
}

wait_until() {
    local limit=${WAIT_LIMIT_S:-30}
    local give_up=$((SECONDS + limit))
    until "$@"; do
        if ((SECONDS > give_up)); then
            echo "harness: still false after $limit s: $*" >&2
            return 1
        fi
        sleep 0.05
    done
}

has_keys() {
    [[ $(cluster count "$1") == "$2" ]]
}
