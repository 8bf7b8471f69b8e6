/* All of the test harness. docs/testing.md shows how to use it. */
#ifndef HARNESS_H
#define HARNESS_H

#include "cluster.h"
#include "keys.h"
#include "process.h"
#include "proxy.h"
#include "suite.h"
#include "support.h"

#endif
