/* For the programs that call leasefence. */
#ifndef BENCH_LIBRARY_H
#define BENCH_LIBRARY_H

#include "common.h"
#include "leasefence.h"

static inline void must(int status)
{
    if (status != 0) {
        errx(EXIT_FAILURE, "%s", lf_last_error());
    }
}

/* The environment may choose a transport. All other settings keep their defaults. */
static inline lf_client *open_client(const char *endpoints)
{
    lf_config *config = NULL;
    lf_client *client = NULL;
    must(lf_config_new(&config));
    must(lf_config_load_env(config));
    must(lf_config_set(config, "endpoints", endpoints));
    must(lf_client_open(config, &client));
    lf_config_free(config);
    return client;
}

#endif
