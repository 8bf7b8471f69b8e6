#include "scenario.h"

#include "timeline.h"

static char *timeline_text;
static size_t timeline_size;

void scenario_check_rules(void)
{
    if (timeline_violation()) {
        fflush(timeline);
        fputs(timeline_text, stderr);
        ck_abort_msg("%s", timeline_violation());
    }
}

void scenario_fail(const char *condition, int line)
{
    REQUIRE(false, "line %d expects %s", line, condition);
    scenario_check_rules();
    abort();
}

static void set_up(void)
{
    timeline = open_memstream(&timeline_text, &timeline_size);
    ck_assert_ptr_nonnull(timeline);
    world_begin(1);
}

static void tear_down(void)
{
    world_heal();
    LIST_EACH (client_link, &referee.clients) {
        struct client *client = CONTAINER_OF(client_link, struct client, link);
        world_run_for(client->host.paused_until - agenda_now());
        while (!list_empty(&client->callers)) {
            caller_abandon(CONTAINER_OF(client->callers.next, struct caller, link));
        }
    }
    world_come_to_rest();
    world_close();
    world_end();
    EXPECT(!timeline_violation());
    fclose(timeline);
    free(timeline_text);
}

TCase *scenario_case(const char *name)
{
    TCase *tests = test_case(name);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    return tests;
}

struct client *scenario_client(void)
{
    struct client *client = world_add_client(SCENARIO_TTL_S);
    client_start(client);
    EXPECT_WITHIN(A_MOMENT, lfi_conn_ready(lfi_core_conn(client->core)));
    return client;
}

struct caller *scenario_ask(struct client *client, struct caller_spec spec)
{
    struct caller *caller = caller_start(client, &spec);
    world_run_for(A_MOMENT);
    return caller;
}

struct caller *scenario_lock(struct client *client, const char *name)
{
    return scenario_ask(client, (struct caller_spec){.names = {name}});
}

void scenario_break(const struct caller *caller)
{
    store_delete(caller->attempt->keys[0], CAUSE_OUTSIDE);
}

int main(void)
{
    add_safety_scenarios();
    add_shard_scenarios();
    add_regression_scenarios();
    add_availability_scenarios();
    add_transfer_scenarios();
    return test_run();
}
