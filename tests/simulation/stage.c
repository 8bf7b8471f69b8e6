#include "stage.h"

#include "timeline.h"

static char *story;
static size_t story_size;

void stage_check_rules(void)
{
    if (timeline_violation()) {
        fflush(timeline);
        fputs(story, stderr);
        ck_abort_msg("%s", timeline_violation());
    }
}

void stage_fail(const char *condition, int line)
{
    REQUIRE(false, "line %d expects %s", line, condition);
    stage_check_rules();
    abort();
}

static void set_up(void)
{
    timeline = open_memstream(&story, &story_size);
    ck_assert_ptr_nonnull(timeline);
    world_begin(1);
}

static void tear_down(void)
{
    world_heal();
    LIST_EACH (client_link, &referee.clients) {
        struct client *client = CONTAINER_OF(client_link, struct client, link);
        world_run_for(client->host.paused_until - agenda_now());
        while (!list_empty(&client->wishes)) {
            wish_abandon(CONTAINER_OF(client->wishes.next, struct wish, link));
        }
    }
    world_come_to_rest();
    world_close();
    world_end();
    EXPECT(!timeline_violation());
    fclose(timeline);
    free(story);
}

TCase *stage_case(const char *name)
{
    TCase *tests = test_case(name);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    return tests;
}

struct client *stage_client(void)
{
    struct client *client = world_add_client(STAGE_TTL_S);
    client_start(client);
    EXPECT_WITHIN(A_MOMENT, client_is_open(client));
    return client;
}

struct wish *stage_ask(struct client *client, struct wish_spec spec)
{
    struct wish *wish = wish_start(client, &spec);
    world_run_for(A_MOMENT);
    return wish;
}

struct wish *stage_lock(struct client *client, const char *name)
{
    return stage_ask(client, (struct wish_spec){.names = {name}});
}

void stage_break(const struct wish *wish)
{
    store_delete(wish->attempt->keys[0], CAUSE_OUTSIDE);
}

int main(void)
{
    add_safety_scenarios();
    add_regression_scenarios();
    return test_run();
}
