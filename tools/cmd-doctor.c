#include "escape.h"
#include "etcd-bugs.h"
#include "report.h"
#include "settings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* etcd's shortest TTL is 1.5 election timeouts, rounded up. A failover can take 2.5 of them, and a
 * command is safe from TERM for about half of the TTL after a renewal falls due. */
#define SAFE_TTL_PER_SHORTEST 2.5

#define ENDPOINT_TEXT_MAX 512 /* more than the library accepts */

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

/* Whether endpoints without a scheme use TLS. The library has checked the variable's spelling. */
static bool tls_by_default(const lf_config *config)
{
    const char *insecure = getenv("ETCDCTL_INSECURE_TRANSPORT");
    return lf_config_get(config, "cacert") || lf_config_get(config, "cert") ||
           strcasestr(lf_config_get(config, "endpoints"), "https://") ||
           (insecure && strspn(insecure, "0fF") > 0);
}

static const char *describe_tls(const lf_config *config, const char *endpoint)
{
    if (strncasecmp(endpoint, "https://", strlen("https://")) != 0) {
        return "off";
    }
    return lf_config_get(config, "cert") ? "server verified, with a client certificate"
                                         : "server verified";
}

/* Free *server and close *client whatever the result. */
static int inspect(lf_config *config, const char *endpoint, lf_client **client, lf_server **server)
{
    int code = lf_config_set(config, "endpoints", endpoint);
    if (code == 0) {
        code = lf_client_open(config, client);
    }
    return code != 0 ? code : lf_server_inspect(*client, server);
}

static void note_server(struct doctor_findings *findings, const char *endpoint,
                        const lf_server *server)
{
    if (findings->usable++ == 0) {
        snprintf(findings->first_usable, sizeof findings->first_usable, "%s", endpoint);
        findings->cluster_id = lf_server_cluster_id(server);
        findings->granted_ttl_ms = lf_server_granted_ttl_ms(server);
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
    lf_client *client = NULL;
    lf_server *server = NULL;
    const int code = inspect(config, endpoint, &client, &server);
    if (code != 0) {
        note_error(findings, status_of(code), lf_last_error());
    } else {
        const char *user = lf_config_get(config, "user");
        const char *version = lf_server_version(server);
        print_line("reach", "ok");
        print_line("TLS", describe_tls(config, endpoint));
        print_line("auth", user ? "accepted" : "no password needed");
        print_line("transport", lf_client_transport(client));
        printf("  round trip  %.1f ms\n", (double)lf_server_round_trip_us(server) / 1000);
        printf("  cluster     %" PRIx64 "\n", lf_server_cluster_id(server));
        print_line("version", version ? version : "unknown: etcd does not tell this user");
        findings->warnings += version ? etcd_bugs_print(version) : 0;
        note_server(findings, endpoint, server);
    }
    lf_server_free(server);
    lf_client_close(client);
}

/* What the cluster grants when asked for the least, or 0 if that cannot be found out. */
static int64_t shortest_ttl_ms(lf_config *config, const char *endpoint)
{
    lf_client *client = NULL;
    lf_server *server = NULL;
    const bool known =
        lf_config_set(config, "ttl", "1s") == 0 && inspect(config, endpoint, &client, &server) == 0;
    const int64_t ttl_ms = known ? lf_server_granted_ttl_ms(server) : 0;
    lf_server_free(server);
    lf_client_close(client);
    return ttl_ms;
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
        print_line("warning", "a round trip takes more than a tenth of the TTL: raise the TTL");
        findings->warnings++;
    }
}

static char *trim(char *text)
{
    text += strspn(text, " \t\r\n");
    for (size_t size = strlen(text); size > 0 && strchr(" \t\r\n", text[size - 1]); size--) {
        text[size - 1] = '\0';
    }
    return text;
}

static int examine(lf_config *config)
{
    char *list = strdup(lf_config_get(config, "endpoints"));
    if (!list) {
        return fail(STATUS_SYSTEM, "out of memory");
    }
    struct doctor_findings findings = {0};
    /* Each endpoint is tried alone, so it must spell out the TLS that it has in the whole list. */
    const char *scheme = tls_by_default(config) ? "https://" : "";
    for (char *rest = list; rest;) {
        const char *typed = trim(strsep(&rest, ","));
        if (*typed) {
            char endpoint[ENDPOINT_TEXT_MAX];
            snprintf(endpoint, sizeof endpoint, "%s%s", strstr(typed, "://") ? "" : scheme, typed);
            check_endpoint(config, endpoint, &findings);
        }
    }
    if (findings.usable > 0) {
        check_cluster(config, &findings);
    }
    printf("%zu of %zu endpoints usable, %zu warning%s\n", findings.usable, findings.endpoints,
           findings.warnings, findings.warnings == 1 ? "" : "s");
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
        "Checks each endpoint by itself: reach, TLS, credentials, transport, round trip and\n"
        "version. It compares their clusters, and the TTL with what the cluster needs.\n"
        "Warnings leave the exit status 0; endpoints of different clusters give 78.",
    .uses_etcd = true,
    .run = run,
};
