#include "content.h"

#include "producer.h"
#include "report.h"

#include <inttypes.h>
#include <leasefence-error.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Those from CLAIM on take a token. */
enum action {
    MARK,
    HIGHEST,
    RESET,
    CLAIM,
    READ,
    WRITE,
    DELETE,
    ACTIONS
};

struct writing {
    const struct content_guard *guard;
    struct target *target;
};

int content_checked(const struct content_guard *guard, int code)
{
    /* To a guard, a conflict is the token of another lock. */
    const int status = code == LF_ECONFLICT ? STATUS_LOST : status_of(code);
    return code == 0 ? 0 : fail(status, "%s", guard->last_error());
}

static int append_output(const void *data, size_t size, void *user)
{
    const struct writing *writing = user;
    return content_checked(writing->guard, writing->guard->append(writing->target, data, size));
}

static int write_output(const struct content_guard *guard, struct target *target, char **program)
{
    int status = content_checked(guard, guard->begin(target));
    if (status != 0) {
        return status;
    }
    status = producer_run(program, append_output, &(struct writing){guard, target});
    if (status == 0) {
        return content_checked(guard, guard->commit(target));
    }
    guard->abort(target);
    producer_release_signals();
    return status;
}

static int write_input(const struct invocation *call, const struct content_guard *guard,
                       struct target *target)
{
    struct stat input;
    if (!call->flags[CONTENT_FLAG_TRUST_PIPE] &&
        (fstat(STDIN_FILENO, &input) != 0 || !S_ISREG(input.st_mode))) {
        return fail(STATUS_USAGE,
                    "standard input is not a regular file, so its end does not show that the "
                    "content is whole. Write `leasefence %s write %s -- COMMAND...`, which "
                    "replaces the content only if the command succeeds, or add --trust-pipe to "
                    "take whatever arrives",
                    call->command->name, guard->operand);
    }
    return content_checked(guard, guard->write_input(target));
}

static int print_token(const struct content_guard *guard, struct target *target, enum action action)
{
    int64_t token = 0;
    const int code = (action == MARK ? guard->mark : guard->highest)(target, &token);
    if (code == 0) {
        printf("%" PRId64 "\n", token);
    }
    return content_checked(guard, code);
}

static int perform(const struct invocation *call, const struct content_guard *guard,
                   struct target *target, enum action action)
{
    switch (action) {
    case RESET:
        return content_checked(guard, guard->reset(target));
    case CLAIM:
        return content_checked(guard, guard->claim(target));
    case READ:
        return guard->print(target);
    case WRITE:
        return *call->program ? write_output(guard, target, call->program)
                              : write_input(call, guard, target);
    case DELETE:
        return content_checked(guard, guard->remove(target));
    default:
        return print_token(guard, target, action);
    }
}

static enum action find_action(const struct content_guard *guard, const char *word)
{
    static const char *const names[ACTIONS] = {"mark", "highest", "reset", "claim",
                                               "read", "write",   "delete"};
    enum action action = MARK;
    while (action < ACTIONS && strcmp(word, names[action]) != 0) {
        action++;
    }
    return action == DELETE && !guard->remove ? ACTIONS : action;
}

int content_run(const struct invocation *call, const struct content_guard *guard)
{
    const enum action action = find_action(guard, call->operands[0]);
    if (*call->program && action != WRITE) {
        return fail_usage(call->command, "too many arguments: only write takes a command");
    }
    if (call->flags[CONTENT_FLAG_TRUST_PIPE] && (*call->program || action != WRITE)) {
        return fail_usage(call->command, "--trust-pipe is for a write of standard input");
    }
    if (action == ACTIONS) {
        return fail_usage(call->command, "unknown action \"%s\"", call->operands[0]);
    }
    struct target target = {.name = call->operands[1]};
    const bool only_looks = action == READ && guard->reads_without_token && fence_is_absent(call);
    int status = action >= CLAIM && !only_looks ? fence_read(call, &target.fence) : 0;
    if (status == 0 && guard->open) {
        status = content_checked(guard, guard->open(&target));
    }
    if (status != 0) {
        return status;
    }
    /* A limit on file size is then an error like a full disk, and the guard tidies up. */
    sigset_t size_limit;
    sigemptyset(&size_limit);
    sigaddset(&size_limit, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &size_limit, NULL);
    status = perform(call, guard, &target, action);
    if (guard->close) {
        guard->close(&target);
    }
    return status;
}
