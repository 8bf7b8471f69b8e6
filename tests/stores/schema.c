#include "schema.h"

#include "harness/process.h"
#include "harness/support.h"

#include <string.h>

const char *schema_pipe(const char *store, const char *const *program, int *status)
{
    static const char command[] = TEST_BUILD_DIR "/tools/leasefence";
    return process_run(argv_join(ARGV("bash", "-o", "pipefail", "-c",
                                      "\"$0\" schema \"$1\" | \"${@:2}\"", command, store),
                                 program),
                       status);
}

static const char *after(const char *text, const char *part)
{
    const char *found = strstr(text, part);
    if (!found) {
        harness_fail("the manual lacks \"%s\"", part);
    }
    return found + strlen(part);
}

const char *manual_block(const char *path, const char *heading, int index)
{
    const char *text = after(file_text(path), format_text("# %s\n", heading));
    for (int i = 0; i <= 2 * index; i++) {
        text = after(text, "\n```");
    }
    text = after(text, "\n");
    return format_text("%.*s", (int)(after(text, "\n```") - text) - 3, text);
}
