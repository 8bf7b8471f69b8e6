/* The input is the value of a lock's key, which any client may have written. */
#include "api/requester.h"
#include "fuzz.h"

static void check_round_trip(const struct requester *requester)
{
    char *prepared = lfi_requester_prepare(requester);
    REQUIRE(prepared);
    char room[REQUESTER_VALUE_MAX];
    const struct bytes value = lfi_requester_stamp(prepared, requester->since_unix_ms, room);
    free(prepared);
    struct requester again;
    REQUIRE(lfi_requester_decode(value, &again));
    REQUIRE(strcmp(again.host, requester->host) == 0 && strcmp(again.label, requester->label) == 0);
    REQUIRE(again.pid == requester->pid && again.since_unix_ms == requester->since_unix_ms);
}

static void store_start(char *to, size_t room, struct bytes from)
{
    bytes_store(to, (struct bytes){from.data, from.size < room ? from.size : room - 1});
}

void fuzz(struct bytes input)
{
    struct requester read = {.pid = -1};
    if (lfi_requester_decode(input, &read)) {
        REQUIRE(read.pid >= 0 && read.since_unix_ms >= 0);
        read.pid %= INT32_MAX; /* the writer's own is a pid_t */
        check_round_trip(&read);
    } else {
        REQUIRE(read.pid == -1);
    }

    struct requester made = {.pid = (int64_t)take_number(&input, 3)};
    made.since_unix_ms = (int64_t)take_number(&input, 6);
    store_start(made.host, sizeof made.host, input);
    store_start(made.label, sizeof made.label, input);
    check_round_trip(&made);
}
