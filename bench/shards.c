/* Times how a group of shards settles after a join and after a clean leave. Each member has a
 * client of its own, and releases a shard as soon as it is asked. */
#include "common.h"
#include "harness/cluster.h"
#include "harness/keys.h"
#include "harness/process.h"
#include "harness/support.h"
#include "leasefence.h"
#include "report.h"
#include "series.h"

#include <poll.h>

#define MEMBERS 16
#define ROUNDS 5
#define SILENCE_MAX_MS 30000

struct timed_member {
    lf_client *client;
    lf_shards *shards;
    int share;
};

static struct timed_member members[MEMBERS];
static int gains;

static void check(int code)
{
    if (code != 0) {
        errx(EXIT_FAILURE, "%s", lf_last_error());
    }
}

static void on_event(const lf_event *event, void *user)
{
    struct timed_member *member = user;
    const lf_event_type type = lf_event_get_type(event);
    if (type == LF_EVENT_ACQUIRED) {
        member->share++;
        gains++;
    } else if (type == LF_EVENT_WANTED) {
        member->share--;
        check(lf_shards_release(member->shards, lf_event_shard(event), lf_event_token(event)));
    } else if (type == LF_EVENT_RELEASED) {
        lf_shards_free(member->shards);
        member->shards = NULL;
    } else if (type == LF_EVENT_LOST || type == LF_EVENT_FAILED) {
        errx(EXIT_FAILURE, "%s was lost, or has failed", lf_event_name(event));
    }
}

/* Whether the first so many members share the shards evenly, and the others have left. */
static bool is_settled(int count, int present)
{
    int total = 0;
    for (int i = 0; i < MEMBERS; i++) {
        const int extra = members[i].share - count / present;
        if (i < present ? extra < 0 || extra > 1 : members[i].shards != NULL) {
            return false;
        }
        total += members[i].share;
    }
    return total == count;
}

/* Gives the milliseconds that it took. */
static double settle(int count, int present)
{
    const int64_t began = now_ns();
    struct pollfd fds[MEMBERS];
    for (int i = 0; i < MEMBERS; i++) {
        fds[i] = (struct pollfd){.fd = lf_client_fd(members[i].client), .events = POLLIN};
    }
    gains = 0;
    while (!is_settled(count, present)) {
        if (poll(fds, MEMBERS, SILENCE_MAX_MS) == 0) {
            errx(EXIT_FAILURE, "the group does not settle");
        }
        for (int i = 0; i < MEMBERS; i++) {
            check(fds[i].revents ? lf_client_dispatch(members[i].client, 0) : 0);
        }
    }
    return ms_since(began);
}

static void join(struct timed_member *member, int count)
{
    check(lf_shards_join(member->client, format_text("group%d", count), count, on_event, member,
                         &member->shards));
}

static void measure(const struct cluster *etcd, const lf_config *config, int count)
{
    for (int i = 0; i < MEMBERS; i++) {
        check(lf_client_open(config, &members[i].client));
    }
    for (int i = 0; i < MEMBERS; i++) {
        join(&members[i], count);
        settle(count, i + 1);
    }
    struct series leaves = {0};
    struct series joins = {0};
    struct series moves = {0};
    struct series revisions = {0};
    for (int change = 0; change < 2 * ROUNDS; change++) {
        const int64_t revision = cluster_revision(etcd);
        if (change % 2 == 0) {
            check(lf_shards_leave(members[MEMBERS - 1].shards));
            series_add(&leaves, settle(count, MEMBERS - 1));
        } else {
            join(&members[MEMBERS - 1], count);
            series_add(&joins, settle(count, MEMBERS));
        }
        series_add(&moves, gains);
        series_add(&revisions, (double)(cluster_revision(etcd) - revision));
    }
    report_row(ARGV(format_text("%d", count), series_text(&joins), series_text(&leaves),
                    series_text(&moves), series_text(&revisions)));
    series_free(&joins);
    series_free(&leaves);
    series_free(&moves);
    series_free(&revisions);
    for (int i = 0; i < MEMBERS; i++) {
        lf_client_close(members[i].client);
        lf_shards_free(members[i].shards);
        members[i] = (struct timed_member){0};
    }
}

int main(void)
{
    environment_scrub();
    struct cluster *etcd = cluster_start(
        &(struct cluster_options){.members = 1, .on_disk = true, .election_ms = 1000});
    lf_config *config = NULL;
    check(lf_config_new(&config));
    check(lf_config_set(config, "endpoints", etcd->endpoints));
    report_table("Shards over 16 members",
                 ARGV("Shards", "Join, ms", "Leave, ms", "Shards moved", "Revisions"));
    for (int count = 256; count <= LF_SHARDS_MAX; count *= 4) {
        measure(etcd, config, count);
    }
    lf_config_free(config);
    cluster_stop(etcd);
    return EXIT_SUCCESS;
}
