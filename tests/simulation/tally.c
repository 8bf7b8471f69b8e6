#include "tally.h"

#define TALLY_TEXT(name, text) text,

uint64_t tallies[TALLY_KINDS];

const char *tally_text(enum tally kind)
{
    static const char *const texts[] = {TALLIES(TALLY_TEXT)};
    return texts[kind];
}
