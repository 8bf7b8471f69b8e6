#include "schema.h"

#include "harness/process.h"

#include <stddef.h>

const char *schema_pipe(const char *store, const char *const *program, int *status)
{
    static const char command[] = TEST_BUILD_DIR "/tools/leasefence";
    return process_run(argv_join(ARGV("bash", "-o", "pipefail", "-c",
                                      "\"$0\" schema \"$1\" | \"${@:2}\"", command, store),
                                 program),
                       status);
}
