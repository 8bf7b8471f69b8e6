/* What a subcommand declares, and what it is handed. */
#ifndef LF_TOOLS_COMMAND_H
#define LF_TOOLS_COMMAND_H

#include <stdbool.h>
#include <stddef.h>

#define FLAGS_MAX 16
#define ALIASES_MAX 4
#define SETTINGS_MAX 32

struct flag {
    const char *name;
    char letter;       /* 0 if it has no short form */
    const char *value; /* what the help calls its value; NULL if it takes none */
    const char *help;
};

/* Another spelling of a flag. */
struct alias {
    const char *name; /* NULL if it is a letter */
    char letter;
    int flag; /* its index */
};

/* The command line, taken apart. The strings are argv's. */
struct invocation {
    const struct command *command;
    const char *flags[FLAGS_MAX]; /* as command->flags; NULL if absent, "" if it has no value */
    bool repeated[FLAGS_MAX];     /* the flag was given twice, and `flags` has the last value */
    char *settings[SETTINGS_MAX]; /* as lf_setting_key; copies, owned */
    char **operands;              /* the array is owned */
    size_t operand_count;
    char **program; /* what follows "--", for a command that runs one */
    char *shell[4]; /* the program, if the flag "command" gives its text, which is owned */
    bool verbose;
    bool help;
    bool version;
};

struct command {
    const char *name;
    const char *synopsis;
    const char *summary;
    const char *description;
    struct flag flags[FLAGS_MAX + 1];  /* ends with a NULL name */
    struct alias aliases[ALIASES_MAX]; /* the unused ones are zero */
    size_t operands_min;
    size_t operands_max;
    bool runs_program;
    bool may_run_program; /* an optional one, after all operands and "--" */
    bool uses_etcd;
    int (*run)(const struct invocation *call); /* gives the exit status */
};

extern const struct command command_advance;
extern const struct command command_break;
extern const struct command command_check;
extern const struct command command_delete;
extern const struct command command_doctor;
extern const struct command command_elect;
extern const struct command command_file;
extern const struct command command_get;
extern const struct command command_leader;
extern const struct command command_once;
extern const struct command command_probe;
extern const struct command command_put;
extern const struct command command_reap;
extern const struct command command_run;
extern const struct command command_s3;
extern const struct command command_schema;
extern const struct command command_shards;
extern const struct command command_status;
extern const struct command command_transfer;

/* Ends with NULL. */
extern const struct command *const commands[];

#endif
