/* The input is the value of a lock's key, which any client may have written. */
#include "fuzz.h"
#include "util/holder_info.h"

static void check_round_trip(const struct holder_info *info)
{
    char *prepared = lfi_holder_info_prepare(info);
    REQUIRE(prepared);
    char room[HOLDER_VALUE_MAX];
    const struct bytes value = lfi_holder_info_stamp(prepared, info->since_unix_ms, room);
    free(prepared);
    struct holder_info again;
    REQUIRE(lfi_holder_info_decode(value, &again));
    REQUIRE(strcmp(again.host, info->host) == 0 && strcmp(again.label, info->label) == 0);
    REQUIRE(again.pid == info->pid && again.since_unix_ms == info->since_unix_ms);
}

static void store_start(char *to, size_t room, struct bytes from)
{
    bytes_store(to, (struct bytes){from.data, from.size < room ? from.size : room - 1});
}

void fuzz(struct bytes input)
{
    struct holder_info read = {.pid = -1};
    if (lfi_holder_info_decode(input, &read)) {
        REQUIRE(read.pid >= 0 && read.since_unix_ms >= 0);
        read.pid %= INT32_MAX; /* the writer's own is a pid_t */
        check_round_trip(&read);
    } else {
        REQUIRE(read.pid == -1);
    }

    struct holder_info made = {.pid = (int64_t)take_number(&input, 3)};
    made.since_unix_ms = (int64_t)take_number(&input, 6);
    store_start(made.host, sizeof made.host, input);
    store_start(made.label, sizeof made.label, input);
    check_round_trip(&made);
}
