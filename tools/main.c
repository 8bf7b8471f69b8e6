/* The leasefence command: picks the subcommand and runs it. */
#include "arguments.h"
#include "help.h"
#include "report.h"
#include "stop.h"

#include <errno.h>
#include <fcntl.h>
#include <leasefence.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

const struct command *const commands[] = {
    &command_run,    &command_elect,  &command_leader,  &command_transfer, &command_shards,
    &command_status, &command_break,  &command_reap,    &command_file,     &command_s3,
    &command_check,  &command_get,    &command_put,     &command_delete,   &command_once,
    &command_schema, &command_doctor, &command_advance, &command_probe,    NULL,
};

/* Keeps a socket from taking the number of a closed standard stream. /dev/null is opened in its
 * place for the opposite direction, so that using it still fails, and is closed again by exec. */
static void reserve_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0) {
            open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
        }
    }
}

static int perform(const struct invocation *call)
{
    if (call->help) {
        help_print(call->command);
        return 0;
    }
    if (call->version) {
        printf("leasefence %s\n", lf_version());
        return 0;
    }
    return call->command->run(call);
}

int main(int argc, char **argv)
{
    stop_install();
    reserve_standard_streams();
    struct invocation call = {0};
    int status = arguments_parse(argc, argv, &call);
    if (status == 0) {
        status = perform(&call);
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        status = fail(STATUS_IO, "cannot write to standard output: %s", strerror(errno));
    }
    arguments_clear(&call);
    return status;
}
