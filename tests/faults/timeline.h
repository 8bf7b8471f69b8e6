#ifndef FAULTS_TIMELINE_H
#define FAULTS_TIMELINE_H

#include "analysis.h"

/* Writes an SVG of the holds, the faults, and the refused and lost writes, with a row a minute. */
void timeline_draw(const struct analysis *analysis, const char *path);

#endif
