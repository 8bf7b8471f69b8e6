#include "workload.h"

#include "chance.h"
#include "checked_observer.h"
#include "checked_watch.h"
#include "ledger.h"
#include "operator.h"
#include "pool.h"
#include "referee.h"
#include "register.h"
#include "tally.h"

/* About how many requests a run makes, whatever its length and its number of workers. */
#define REQUESTS_MIN 10
#define REQUESTS_MAX 300

#define CROWD_MIN 14      /* a queue long enough for its waiters to watch one key */
#define MANY_HOLDS_MIN 66 /* more holds than share one txn */

/* "a/b" is nested in "a". */
static const char *const common_names[] = {"a", "b", "a/b", "c"};

static struct mix {
    struct client *const *clients;
    size_t client_count;
    int64_t until;
    size_t name_count;
    int64_t hold_min;
    int64_t hold_max;
    int64_t rest_max;
    int shared_percent;
    int counted_percent;
    int several_percent;
    int campaign_percent;
    int impatient_percent;
    int limited_percent;
    int ledger_percent;
} mix;

struct simulated_worker {
    struct client *client;
    const char *own_name; /* of a worker that competes with nobody */
    bool stubborn;        /* holds on while its key is gone, so the run hangs unless it is told */
};

static bool winding_down(void)
{
    return agenda_now() >= mix.until;
}

static struct client *draw_client(void)
{
    return mix.clients[chance_below(mix.client_count)];
}

static const char *draw_name(void)
{
    return common_names[chance_below(mix.name_count)];
}

static void draw_names(struct caller_spec *spec)
{
    const size_t first = chance_below(mix.name_count);
    const bool several = !spec->campaign && chance_percent(mix.several_percent);
    const size_t count = several ? 1 + chance_below(mix.name_count) : 1;
    for (size_t i = 0; i < count; i++) {
        spec->names[i] = common_names[(first + i) % mix.name_count];
    }
    if (model.wants_login && chance_percent(10)) {
        spec->names[count - 1] = MODEL_FORBIDDEN_NAME;
    }
}

static struct caller_spec draw_spec(const struct simulated_worker *worker)
{
    struct caller_spec spec = {.campaign = chance_percent(mix.campaign_percent),
                               .notify_wanted = chance_percent(20)};
    if (worker->own_name) {
        return (struct caller_spec){.names = {worker->own_name}};
    }
    draw_names(&spec);
    if (spec.campaign) {
        spec.transferable = chance_percent(90);
        spec.drain_time = chance_spread(10 * MICROSECOND, SECOND);
        return spec;
    }
    if (chance_percent(mix.shared_percent)) {
        spec.rule.mode = LF_MODE_SHARED;
    } else if (chance_percent(mix.counted_percent)) {
        spec.rule = (struct lock_rule){LF_MODE_COUNTED, chance_percent(90) ? 2 : 3};
    }
    if (chance_percent(mix.impatient_percent)) {
        spec.trying = chance_percent(50);
        spec.timeout = spec.trying ? 0 : chance_spread(100 * MICROSECOND, 3 * SECOND);
    }
    if (chance_percent(mix.limited_percent)) {
        spec.max_hold = chance_spread(MILLISECOND, mix.hold_max);
    }
    return spec;
}

static bool keys_stand(const struct attempt *attempt)
{
    for (size_t i = 0; i < attempt->key_count; i++) {
        const struct key_set found = store_range(attempt->keys[i], (struct bytes){0}, NEVER);
        if (found.count == 0 || found.puts[0]->event.kv.create_revision != attempt->created) {
            return false;
        }
    }
    return true;
}

static void let_go(struct caller *caller)
{
    (chance_percent(85) ? caller_release : caller_abandon)(caller);
}

static void end_hold(void *subject)
{
    const struct hold *hold = subject;
    struct caller *caller = hold->caller;
    if (host_defers(&caller->client->host, end_hold, subject) || caller->hold != hold) {
        return;
    }
    const struct simulated_worker *worker = caller->user;
    if (worker->stubborn && !keys_stand(hold->attempt)) {
        agenda_in(SECOND, end_hold, subject);
    } else {
        let_go(caller);
    }
}

static void extend_hold(void *subject)
{
    const struct hold *hold = subject;
    if (!host_defers(&hold->caller->client->host, extend_hold, subject) &&
        hold->caller->hold == hold) {
        caller_extend(hold->caller, chance_spread(MILLISECOND, mix.hold_max));
    }
}

static void lose_interest(void *subject)
{
    struct caller *caller = subject;
    if (!host_defers(&caller->client->host, lose_interest, caller) && !caller->released) {
        (chance_percent(60) ? caller_cancel : let_go)(caller);
    }
}

static void watch_under(void *subject)
{
    const struct hold *hold = subject;
    struct client *client = chance_percent(70) ? hold->caller->client : draw_client();
    if (client_is_open(client) && agenda_now() >= client->host.paused_until) {
        checked_watch_start(client, hold, NEVER);
    }
}

static void use_hold(struct hold *hold)
{
    const struct caller *caller = hold->caller;
    const struct simulated_worker *worker = caller->user;
    const int64_t duration = worker->own_name ? max64(mix.until - agenda_now(), 0)
                                              : chance_spread(mix.hold_min, mix.hold_max);
    agenda_in(duration, end_hold, hold);
    if (caller->spec.max_hold && chance_percent(50)) {
        agenda_in(chance_between(0, caller->spec.max_hold * 5 / 4), extend_hold, hold);
    }
    if (!hold->token || worker->own_name) {
        return;
    }
    register_work_guarded(hold);
    if (chance_percent(20)) {
        register_work_fenced(hold, chance_percent(70) ? caller->client : draw_client());
    }
    if (chance_percent(mix.ledger_percent)) {
        ledger_work(hold, chance_percent(70) ? caller->client : draw_client());
    }
    if (chance_percent(mix.ledger_percent / 4)) {
        agenda_in(0, watch_under, hold);
    }
    if (caller->spec.campaign && chance_percent(50)) {
        register_proclaim(hold);
    }
}

static void ask(void *subject);

/* Some come straight back, as a busy loop does. */
static void ask_later(struct simulated_worker *worker)
{
    agenda_in(chance_percent(40) ? 0 : chance_between(0, mix.rest_max), ask, worker);
}

static void changed(struct caller *caller)
{
    if (caller->hold) {
        use_hold(caller->hold);
    } else {
        ask_later(caller->user);
    }
}

static void ask(void *subject)
{
    struct simulated_worker *worker = subject;
    if (winding_down() || host_defers(&worker->client->host, ask, worker)) {
        return;
    }
    if (!client_is_open(worker->client)) {
        agenda_in(chance_between(MILLISECOND, SECOND / 4), ask, worker);
        return;
    }
    const struct caller_spec spec = draw_spec(worker);
    struct caller *caller = caller_start(worker->client, &spec);
    caller->changed = changed;
    caller->user = worker;
    caller->ignores_deadline = chance_percent(30);
    if (!caller->request) {
        ask_later(worker);
    } else if (caller->hold) { /* it has taken over a key whose turn had come */
        use_hold(caller->hold);
    } else if (chance_percent(mix.impatient_percent / 2)) {
        agenda_in(chance_spread(10 * MICROSECOND, SECOND), lose_interest, caller);
    }
}

static void observe(void *subject);

static void stop_observing(void *subject)
{
    struct checked_observer *checked = subject;
    if (!winding_down() && !host_defers(&checked->client->host, stop_observing, checked)) {
        checked_observer_stop(checked);
        agenda_in(chance_between(0, SECOND), observe, checked->client);
    }
}

static void observe(void *subject)
{
    struct client *client = subject;
    if (winding_down() || host_defers(&client->host, observe, client)) {
        return;
    }
    if (client_is_open(client)) {
        struct checked_observer *checked = checked_observer_start(client, draw_name());
        agenda_in(chance_between(0, 2 * mix.until), stop_observing, checked);
    } else {
        agenda_in(SECOND / 4, observe, client);
    }
}

static void watch_ledger(void *subject)
{
    struct client *client = subject;
    if (winding_down() || host_defers(&client->host, watch_ledger, client)) {
        return;
    }
    if (client_is_open(client)) {
        checked_watch_start(client, NULL,
                            chance_percent(70) ? NEVER : chance_between(0, mix.until));
    } else {
        agenda_in(SECOND / 4, watch_ledger, client);
    }
}

static void operate(void *subject)
{
    struct client *client = draw_client();
    if (winding_down()) {
        return;
    }
    agenda_in(chance_between(0, mix.until / 2), operate, subject);
    if (!client_is_open(client) || agenda_now() < client->host.paused_until) {
        return;
    }
    if (chance_percent(30)) {
        operator_list(client, draw_name());
    } else if (chance_percent(40)) {
        operator_ask_leader(client, draw_name());
    } else if (chance_percent(70) && !referee.faultless) {
        operator_break(client, draw_name(), chance_percent(40));
    } else if (chance_percent(30)) {
        operator_advance(client, store.revision + chance_between(0, 5));
    } else {
        operator_inspect(client);
    }
}

static void transfer(void *subject)
{
    struct client *client = draw_client();
    if (winding_down()) {
        return;
    }
    agenda_in(chance_between(0, mix.until / 4), transfer, subject);
    if (!client_is_open(client) || agenda_now() < client->host.paused_until) {
        return;
    }
    const char *name = draw_name();
    const struct key_set queue = queue_at(name, store.revision);
    const char *value = queue.count > 0 && chance_percent(70)
                            ? queue.puts[chance_below(queue.count)]->event.kv.value.data
                            : NULL;
    operator_transfer(client, name, value, chance_spread(10 * MILLISECOND, 10 * SECOND));
}

/* A stray key, whose name stays the same from one time to the next. */
static void toggle_foreign_key(void *subject)
{
    const struct bytes key = bytes_of(subject);
    const bool stands = store_range(key, (struct bytes){0}, NEVER).count > 0;
    if (stands) {
        store_delete(key, CAUSE_CLIENT);
    } else if (!winding_down()) {
        tally(TALLY_FOREIGN_REQUEST);
        store_put(key, bytes_of("foreign"), 0);
    }
    if (stands || !winding_down()) {
        agenda_in(chance_spread(100 * MICROSECOND, stands ? mix.until : mix.hold_max),
                  toggle_foreign_key, subject);
    }
}

static int draw_share(void)
{
    static const int shares[] = {0, 0, 15, 40, 80};
    return shares[chance_below(sizeof shares / sizeof *shares)];
}

static void draw_mix(size_t worker_count, int64_t until)
{
    mix.until = until;
    mix.name_count = 1 + chance_below(sizeof common_names / sizeof *common_names);
    const int64_t period =
        until * (int64_t)worker_count / chance_spread(REQUESTS_MIN, REQUESTS_MAX);
    mix.rest_max = 3 * period;
    mix.hold_min = 10 * MICROSECOND;
    mix.hold_max = min64(chance_spread(period / 16, 8 * period), 8 * SECOND) + 2 * MILLISECOND;
    mix.shared_percent = draw_share();
    mix.counted_percent = draw_share();
    mix.several_percent = draw_share();
    mix.campaign_percent = draw_share() / 2;
    mix.impatient_percent = draw_share();
    mix.ledger_percent = draw_share() / 2;
    mix.limited_percent = draw_share() / 2;
}

static void add_worker(struct client *client, const char *own_name, int64_t delay_max)
{
    struct simulated_worker *worker = pool_take(sizeof *worker);
    *worker = (struct simulated_worker){client, own_name, chance_percent(50)};
    agenda_in(chance_between(0, delay_max), ask, worker);
}

int64_t workload_start(struct client *const *clients, size_t client_count, int64_t until)
{
    static char foreign_key[] = "a/694d";
    const bool crowded = chance_percent(10);
    const size_t workers = crowded ? CROWD_MIN + chance_below(30) : 2 + chance_below(7);
    mix.clients = clients;
    mix.client_count = client_count;
    draw_mix(workers, until);
    if (crowded) {
        mix.name_count = 1 + chance_below(2);
        mix.rest_max /= 30;
        mix.shared_percent /= 2;
        mix.counted_percent /= 2;
        mix.impatient_percent /= 2;
    }
    /* Transfers succeed only among candidates whose terms last. */
    const bool elects = !crowded && chance_percent(10);
    if (elects) {
        mix.name_count = 1;
        mix.campaign_percent = 100;
        mix.hold_min = SECOND / 4;
        mix.hold_max = 8 * SECOND;
    }
    if (elects || chance_percent(5)) {
        agenda_in(chance_between(0, until / 2), transfer, NULL);
    }
    for (size_t i = 0; i < workers; i++) {
        add_worker(draw_client(), NULL, min64(mix.rest_max, until / 4));
    }
    for (size_t i = chance_percent(1) ? MANY_HOLDS_MIN + chance_below(10) : 0; i > 0; i--) {
        add_worker(clients[0], pool_format("n%zu", i).data, 10 * MILLISECOND);
    }
    while (chance_percent(30)) {
        agenda_in(0, observe, draw_client());
    }
    while (mix.ledger_percent > 0 && chance_percent(50)) {
        agenda_in(chance_between(0, until), watch_ledger, draw_client());
    }
    if (chance_percent(20)) {
        agenda_in(chance_between(0, until), toggle_foreign_key, foreign_key);
    }
    if (chance_percent(25)) {
        agenda_in(chance_between(0, until), operate, NULL);
    }
    if (chance_percent(20)) {
        store_put(bytes_of("a/3/data"), bytes_of("data"), 0);
        store_put(bytes_of("a/3/more"), bytes_of("data"), 0);
    }
    return (int64_t)(workers + 1) * mix.hold_max + until;
}
