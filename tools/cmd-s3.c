#include "content.h"

#include <leasefence-s3.h>
#include <unistd.h>

/* The arguments that every call with a token starts with. */
#define CLAIM_OF(object)                                                                           \
    (object)->handle, (object)->name, (object)->fence.lock, (object)->fence.token

static const struct content_guard s3_guard;

static int open_store(struct target *object)
{
    lf_s3 *s3 = NULL;
    const int code = lf_s3_open(NULL, &s3);
    object->handle = s3;
    return code;
}

static void close_store(struct target *object)
{
    lf_s3_close(object->handle);
}

static int claim(struct target *object)
{
    return lf_s3_claim(CLAIM_OF(object));
}

static int print(struct target *object)
{
    return content_checked(&s3_guard, lf_s3_read_fd(CLAIM_OF(object), STDOUT_FILENO));
}

static int write_input(struct target *object)
{
    return lf_s3_write_fd(CLAIM_OF(object), STDIN_FILENO);
}

static int begin(struct target *object)
{
    lf_s3_draft *draft = NULL;
    const int code = lf_s3_begin(CLAIM_OF(object), &draft);
    object->draft = draft;
    return code;
}

static int append(struct target *object, const void *data, size_t size)
{
    return lf_s3_append(object->draft, data, size);
}

static int commit(struct target *object)
{
    return lf_s3_commit(object->draft);
}

static void abort_draft(struct target *object)
{
    lf_s3_abort(object->draft);
}

static int remove_content(struct target *object)
{
    return lf_s3_delete(CLAIM_OF(object));
}

static int mark(struct target *object, int64_t *token)
{
    return lf_s3_mark(object->handle, object->name, token, NULL);
}

static int highest(struct target *prefix, int64_t *token)
{
    return lf_s3_highest(prefix->handle, prefix->name, token);
}

static int reset(struct target *object)
{
    return lf_s3_reset(object->handle, object->name);
}

static const struct content_guard s3_guard = {
    .operand = "s3://BUCKET/KEY",
    .reads_without_token = true,
    .last_error = lf_s3_last_error,
    .open = open_store,
    .close = close_store,
    .claim = claim,
    .print = print,
    .write_input = write_input,
    .begin = begin,
    .append = append,
    .commit = commit,
    .abort = abort_draft,
    .remove = remove_content,
    .mark = mark,
    .highest = highest,
    .reset = reset,
};

static int run(const struct invocation *call)
{
    return content_run(call, &s3_guard);
}

const struct command command_s3 = {
    .name = "s3",
    .synopsis = "[OPTION...] read|write|claim|delete|mark|highest|reset s3://BUCKET/KEY "
                "[-- COMMAND...]",
    .summary = "read or replace an S3 object, unless a later holder has claimed it",
    .description =
        "Guards an object in S3, or in a compatible store, against stale holders.\n\n"
        "  read     claims, then prints the content; without a token it only prints\n"
        "  write    claims, runs the command, and replaces the content with its output if it\n"
        "           exits with 0; without a command it takes standard input, if that is a\n"
        "           regular file\n"
        "  claim    raises the object's mark to the token\n"
        "  delete   claims, then deletes the content; the mark stays\n"
        "  mark     prints the highest token that has claimed the object\n"
        "  highest  prints the highest mark of all keys that start with KEY, which may be empty\n"
        "  reset    forgets the mark; stop all writers first\n\n"
        "It reads AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN, AWS_REGION,\n"
        "AWS_ENDPOINT_URL and AWS_CA_BUNDLE.",
    .flags = {CONTENT_FLAGS},
    .operands_min = 2,
    .operands_max = 2,
    .may_run_program = true,
    .run = run,
};
