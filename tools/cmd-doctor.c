#include "escape.h"
#include "etcd-bugs.h"
#include "expiry.h"
#include "report.h"
#include "settings.h"
#include "stop.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

/* etcd's shortest TTL is 1.5 election timeouts, rounded up. A failover can take 2.5 of them, and a
 * command is safe from TERM for about half of the TTL after a renewal falls due. */
#define SAFE_TTL_PER_SHORTEST 2.5

#define ENDPOINT_TEXT_MAX 512 /* more than the library accepts */
#define ENDPOINTS_MAX 16

/* etcd counts on writes of a few milliseconds, and on logins of a tenth of a second. */
#define SLOW_WRITE_US 500000
#define SLOW_LOGIN_MS 1000

struct doctor_findings {
    int status; /* of the first error */
    size_t endpoints;
    size_t usable;
    size_t warnings;
    char first_usable[ENDPOINT_TEXT_MAX];
    uint64_t cluster_id;
    bool clusters_differ;
    int64_t granted_ttl_ms;
    int64_t slowest_us;
    uint64_t members[ENDPOINTS_MAX]; /* the different ones that have answered */
    size_t member_count;
    lf_server *lister; /* the first that listed the members; owned */
};

static void print_line(const char *heading, const char *text)
{
    printf("  %-11s ", heading);
    print_escaped(stdout, text, strlen(text));
    putchar('\n');
}

static void note_error(struct doctor_findings *findings, int status, const char *text)
{
    print_line("error", text);
    findings->status = findings->status ? findings->status : status;
}

static void warn(struct doctor_findings *findings, const char *text)
{
    print_line("warning", text);
    findings->warnings++;
}

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool starts_with(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

/* Whether endpoints without a scheme use TLS. The library has checked the variable's spelling. */
static bool tls_by_default(const lf_config *config)
{
    const char *insecure = getenv("ETCDCTL_INSECURE_TRANSPORT");
    return lf_config_get(config, "cacert") || lf_config_get(config, "cert") ||
           strcasestr(lf_config_get(config, "endpoints"), "https://") ||
           strcasestr(lf_config_get(config, "endpoints"), "unixs:/") ||
           (insecure && strspn(insecure, "0fF") > 0);
}

static const char *describe_tls(const lf_config *config, const char *endpoint)
{
    if (!starts_with(endpoint, "https://") && !starts_with(endpoint, "unixs:")) {
        return "off";
    }
    return lf_config_get(config, "cert") ? "server verified, with a client certificate"
                                         : "server verified";
}

/* What one endpoint has shown. */
struct endpoint_visit {
    lf_server *server; /* owned */
    char transport[16];
    int64_t connect_ms;
};

/* Gives 0, or the exit status with lf_last_error set. */
static int inspect(lf_config *config, const char *endpoint, struct endpoint_visit *out)
{
    lf_client *client = NULL;
    const int64_t began_ms = now_ms();
    int code = lf_config_set(config, "endpoints", endpoint);
    if (code == 0) {
        code = lf_client_open(config, &client);
    }
    if (code != 0) {
        return status_of(code);
    }
    out->connect_ms = now_ms() - began_ms;
    snprintf(out->transport, sizeof out->transport, "%s", lf_client_transport(client));
    /* The inspection has a lease to revoke. */
    stop_defer();
    code = lf_server_inspect(client, &out->server);
    lf_client_close(client);
    stop_resume();
    return status_of(code);
}

static bool is_advertised(const lf_server *server, const char *endpoint)
{
    for (size_t i = 0; lf_server_advertised_url(server, i); i++) {
        const char *url = lf_server_advertised_url(server, i);
        if (strcasestr(url, endpoint) || starts_with(endpoint, url)) {
            return true;
        }
    }
    return false;
}

static void check_route_and_speed(const lf_config *config, const char *endpoint,
                                  const struct endpoint_visit *visit,
                                  struct doctor_findings *findings)
{
    if (lf_server_is_grpc_proxy(visit->server)) {
        print_line("route", "etcd grpc-proxy, which hides the members from discover, delays "
                            "renewals by up to 0.5 s, and can merge or silence watches");
        if (lf_server_granted_ttl_ms(visit->server) < 5000) {
            warn(findings, "behind grpc-proxy, the TTL is raised to 5s");
        }
    } else if (lf_server_member_count(visit->server) > 0 &&
               !is_advertised(visit->server, endpoint)) {
        print_line("route",
                   "no member advertises this address: a balancer, etcd gateway or an alias");
    }
    if (lf_server_write_us(visit->server) - lf_server_round_trip_us(visit->server) >
        SLOW_WRITE_US) {
        warn(findings, "writes are slow: check etcd's disks and load, and raise connect-timeout");
    }
    if (lf_config_get(config, "user") && visit->connect_ms > SLOW_LOGIN_MS) {
        warn(findings,
             "the login is slow: check etcd's load and --bcrypt-cost, or log in by certificate");
    }
}

static void note_server(struct doctor_findings *findings, const char *endpoint,
                        const lf_server *server)
{
    if (findings->usable++ == 0) {
        snprintf(findings->first_usable, sizeof findings->first_usable, "%s", endpoint);
        findings->cluster_id = lf_server_cluster_id(server);
        findings->granted_ttl_ms = lf_server_granted_ttl_ms(server);
    }
    size_t known = 0;
    while (known < findings->member_count &&
           findings->members[known] != lf_server_member_id(server)) {
        known++;
    }
    if (known == findings->member_count && known < ENDPOINTS_MAX) {
        findings->members[findings->member_count++] = lf_server_member_id(server);
    }
    findings->clusters_differ |= lf_server_cluster_id(server) != findings->cluster_id;
    if (lf_server_round_trip_us(server) > findings->slowest_us) {
        findings->slowest_us = lf_server_round_trip_us(server);
    }
}

static void check_endpoint(lf_config *config, const char *endpoint,
                           struct doctor_findings *findings)
{
    print_escaped(stdout, endpoint, strlen(endpoint));
    putchar('\n');
    fflush(stdout);
    findings->endpoints++;
    struct endpoint_visit visit = {0};
    const int status = inspect(config, endpoint, &visit);
    lf_server *server = visit.server;
    if (status != 0) {
        note_error(findings, status, lf_last_error());
    } else {
        const char *user = lf_config_get(config, "user");
        const char *version = lf_server_version(server);
        print_line("reach", "ok");
        print_line("TLS", describe_tls(config, endpoint));
        print_line("auth", user ? "accepted" : "no password needed");
        print_line("transport", visit.transport);
        printf("  connect     %" PRId64 " ms\n", visit.connect_ms);
        printf("  round trip  %.1f ms\n", (double)lf_server_round_trip_us(server) / 1000);
        printf("  write       %.1f ms\n", (double)lf_server_write_us(server) / 1000);
        printf("  cluster     %" PRIx64 "\n", lf_server_cluster_id(server));
        printf("  revision    %" PRId64 "\n", lf_server_revision(server));
        print_line("version", version ? version : "unknown: etcd does not tell this user");
        findings->warnings += version ? etcd_bugs_print(version) : 0;
        check_route_and_speed(config, endpoint, &visit, findings);
        note_server(findings, endpoint, server);
    }
    fflush(stdout);
    if (!findings->lister && lf_server_member_count(server) > 0 &&
        !lf_server_is_grpc_proxy(server)) {
        findings->lister = server;
    } else {
        lf_server_free(server);
    }
}

/* What the cluster grants when asked for the least, or 0 if that cannot be found out. */
static int64_t shortest_ttl_ms(lf_config *config, const char *endpoint)
{
    struct endpoint_visit visit = {0};
    const bool known =
        lf_config_set(config, "ttl", "1s") == 0 && inspect(config, endpoint, &visit) == 0;
    const int64_t ttl_ms = known ? lf_server_granted_ttl_ms(visit.server) : 0;
    lf_server_free(visit.server);
    return ttl_ms;
}

/* Whether etcd answers there. Another cluster might, so this takes the login out of the config. */
static bool answers(lf_config *config, const char *url)
{
    lf_client *client = NULL;
    int code = lf_config_set(config, "user", "");
    code = code != 0 ? code : lf_config_set(config, "password-file", "");
    code = code != 0 ? code : lf_config_set(config, "endpoints", url);
    code = code != 0 ? code : lf_client_open(config, &client);
    lf_client_close(client);
    return code == 0 || code == LF_EAUTH;
}

static void check_members(lf_config *config, struct doctor_findings *findings)
{
    const size_t count = lf_server_member_count(findings->lister);
    const bool discovers = strspn(lf_config_get(config, "discover"), "1tT") > 0;
    printf("  members     %zu\n", count);
    if (!discovers && findings->member_count + findings->endpoints - findings->usable < count) {
        warn(findings, "some members are not listed: unless a balancer covers them, add them to "
                       "endpoints or set discover");
    }
    for (size_t i = 0; discovers && lf_server_advertised_url(findings->lister, i); i++) {
        const char *url = lf_server_advertised_url(findings->lister, i);
        const char *objection = lf_server_advertised_objection(findings->lister, i);
        if (objection || !answers(config, url)) {
            char text[2 * ENDPOINT_TEXT_MAX];
            snprintf(text, sizeof text, "discover cannot use %s: %s", url,
                     objection ? objection : lf_last_error());
            warn(findings, text);
        }
    }
}

static void check_cluster(lf_config *config, struct doctor_findings *findings)
{
    puts("cluster");
    if (findings->clusters_differ) {
        note_error(findings, STATUS_MISCONFIGURED,
                   "the endpoints belong to different clusters, which could each grant the same "
                   "lock: list the members of one");
    }
    const double asked_s = (double)settings_duration_ms(config, "ttl") / 1000;
    const double granted_s = (double)findings->granted_ttl_ms / 1000;
    const double safe_s =
        SAFE_TTL_PER_SHORTEST * (double)shortest_ttl_ms(config, findings->first_usable) / 1000;
    printf("  TTL         %gs\n", granted_s);
    if (granted_s > asked_s) {
        printf("  warning     the TTL of %gs is raised to %gs\n", asked_s, granted_s);
        findings->warnings++;
    }
    if (granted_s < safe_s) {
        printf("  warning     a TTL below %gs may not outlast a change of etcd's leader\n", safe_s);
        findings->warnings++;
    }
    if (findings->slowest_us / 1000 > findings->granted_ttl_ms / 10) {
        warn(findings, "a round trip takes more than a tenth of the TTL: raise the TTL");
    }
    if (findings->lister) {
        check_members(config, findings);
    }
}

static char *trim(char *text)
{
    text += strspn(text, " \t\r\n\"");
    for (size_t size = strlen(text); size > 0 && strchr(" \t\r\n\"", text[size - 1]); size--) {
        text[size - 1] = '\0';
    }
    return text;
}

/* Each endpoint is tried alone, so it must spell out the TLS that it has in the whole list. */
static void spell_out(const char *typed, bool tls, char out[ENDPOINT_TEXT_MAX])
{
    if (tls && starts_with(typed, "unix:")) {
        snprintf(out, ENDPOINT_TEXT_MAX, "unixs%s", typed + strlen("unix"));
        return;
    }
    const bool has_scheme = strstr(typed, "://") || starts_with(typed, "unixs:");
    snprintf(out, ENDPOINT_TEXT_MAX, "%s%s", tls && !has_scheme ? "https://" : "", typed);
}

static int examine(lf_config *config)
{
    char *list = strdup(lf_config_get(config, "endpoints"));
    if (!list) {
        return fail(STATUS_SYSTEM, "out of memory");
    }
    struct doctor_findings findings = {0};
    findings.warnings += expiry_warn("cacert", lf_config_get(config, "cacert"), true);
    findings.warnings += expiry_warn("cert", lf_config_get(config, "cert"), false);
    const bool tls = tls_by_default(config);
    for (char *rest = list; rest;) {
        const char *typed = trim(strsep(&rest, ","));
        if (*typed) {
            char endpoint[ENDPOINT_TEXT_MAX];
            spell_out(typed, tls, endpoint);
            check_endpoint(config, endpoint, &findings);
        }
    }
    if (findings.usable > 0) {
        check_cluster(config, &findings);
    }
    printf("%zu of %zu endpoints usable, %zu warning%s\n", findings.usable, findings.endpoints,
           findings.warnings, findings.warnings == 1 ? "" : "s");
    lf_server_free(findings.lister);
    free(list);
    return findings.status;
}

static int run(const struct invocation *call)
{
    lf_config *config = NULL;
    int status = settings_load(call, &config);
    if (status == 0) {
        status = examine(config);
    }
    lf_config_free(config);
    return status;
}

const struct command command_doctor = {
    .name = "doctor",
    .synopsis = "[SETTING...]",
    .summary = "check the endpoints, the credentials and the TTL",
    .description =
        "Checks each endpoint by itself: reach, TLS, credentials, transport, speed, proxies and\n"
        "version. It compares their clusters and members, and the TTL with what they need.\n"
        "Warnings leave the exit status 0; endpoints of different clusters give 78.",
    .uses_etcd = true,
    .run = run,
};
