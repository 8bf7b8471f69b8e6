#include "arguments.h"

#include "report.h"
#include "settings.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <leasefence.h>
#include <paths.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_HOLD_MIN_MS 200

/* What getopt_long returns, apart from letters. */
enum {
    OPERAND = 1,
    OPTION_VERBOSE = 256,
    OPTION_VERSION,
    OPTION_FLAG,
    OPTION_SETTING = OPTION_FLAG + FLAGS_MAX
};

struct syntax {
    struct option options[3 + FLAGS_MAX + ALIASES_MAX + SETTINGS_MAX + 1];
    char letters[sizeof "-:h" + (size_t)2 * (FLAGS_MAX + ALIASES_MAX)];
};

/* Adds one spelling of the command's flag with that index. */
static void add_spelling(const struct command *command, struct alias spelling,
                         struct option **option, char **letter)
{
    const bool takes_value = command->flags[spelling.flag].value != NULL;
    if (spelling.name) {
        *(*option)++ = (struct option){spelling.name, takes_value ? required_argument : no_argument,
                                       NULL, OPTION_FLAG + spelling.flag};
    }
    if (spelling.letter) {
        *(*letter)++ = spelling.letter;
    }
    if (spelling.letter && takes_value) {
        *(*letter)++ = ':';
    }
}

static void describe_syntax(const struct command *command, struct syntax *out)
{
    *out = (struct syntax){.letters = "-:h"};
    struct option *option = out->options;
    char *letter = strchr(out->letters, '\0');
    *option++ = (struct option){"help", no_argument, NULL, 'h'};
    *option++ = (struct option){"verbose", no_argument, NULL, OPTION_VERBOSE};
    *option++ = (struct option){"version", no_argument, NULL, OPTION_VERSION};
    for (size_t i = 0; i < SETTINGS_MAX && lf_setting_key(i); i++) {
        *option++ =
            (struct option){lf_setting_key(i), required_argument, NULL, OPTION_SETTING + (int)i};
    }
    for (int i = 0; command && command->flags[i].name; i++) {
        const struct flag *flag = &command->flags[i];
        add_spelling(command, (struct alias){flag->name, flag->letter, i}, &option, &letter);
    }
    for (size_t i = 0; command && i < ALIASES_MAX; i++) {
        add_spelling(command, command->aliases[i], &option, &letter);
    }
}

/* getopt_long accepts abbreviations. Each would have to work for ever, and etcdctl's --password
 * would be taken for --password-file. */
static bool is_spelled_out(const struct syntax *syntax, const char *word)
{
    const size_t size = strcspn(word + 2, "=");
    for (const struct option *option = syntax->options; option->name; option++) {
        if (strlen(option->name) == size && strncmp(option->name, word + 2, size) == 0) {
            return true;
        }
    }
    return false;
}

static int take_setting(struct invocation *call, size_t index, char *value)
{
    free(call->settings[index]);
    call->settings[index] = strdup(value);
    if (strcmp(lf_setting_key(index), "user") == 0) {
        settings_blank_password(value);
    }
    return call->settings[index] ? 0 : fail(STATUS_SYSTEM, "out of memory");
}

static void take_flag(struct invocation *call, int option, const char *value)
{
    for (size_t i = 0; call->command && i < ALIASES_MAX; i++) {
        const struct alias *alias = &call->command->aliases[i];
        option = option == alias->letter ? OPTION_FLAG + alias->flag : option;
    }
    for (int i = 0; call->command && call->command->flags[i].name; i++) {
        const struct flag *flag = &call->command->flags[i];
        if (option == OPTION_FLAG + i || option == flag->letter) {
            call->repeated[i] = call->flags[i] != NULL;
            call->flags[i] = flag->value ? value : "";
        }
    }
}

static int take_operand(struct invocation *call, struct syntax *syntax, char *word)
{
    if (call->command) {
        call->operands[call->operand_count++] = word;
        return 0;
    }
    if (strcmp(word, "help") == 0) {
        call->help = true;
        return 0;
    }
    for (const struct command *const *command = commands; *command; command++) {
        if (strcmp(word, (*command)->name) == 0) {
            call->command = *command;
            describe_syntax(*command, syntax);
            return 0;
        }
    }
    return fail_usage(NULL, "unknown subcommand \"%s\"", word);
}

/* After an operand, an unknown option is often part of a command, or a negative number. */
static const char *hint_for_unknown(const struct invocation *call)
{
    if (!call->command || call->operand_count == 0) {
        return "";
    }
    return call->command->runs_program || (call->command->may_run_program &&
                                           call->operand_count >= call->command->operands_max)
               ? "; the command to run goes after \"--\""
               : "; an argument that starts with a hyphen goes after \"--\"";
}

/* What to write in place of one of etcdctl's options; or NULL. */
static const char *hint_for_etcdctl(const char *word, size_t size)
{
    static const char *const hints[][2] = {
        {"--password", "; write --password-file FILE, or --user NAME:PASSWORD"},
        {"--auth-jwt-token", "; write --user NAME with --password-file FILE"},
        {"--dial-timeout", "; write --connect-timeout"},
        {"--discovery-srv", "; write --endpoints with some of the members, and --discover true"},
        {"--insecure-skip-tls-verify", "; name the authority of etcd's certificate with --cacert"},
        {"--insecure-transport", "; write the endpoints with http:// or https://"},
    };
    for (size_t i = 0; i < sizeof hints / sizeof *hints; i++) {
        if (strlen(hints[i][0]) == size && strncmp(hints[i][0], word, size) == 0) {
            return hints[i][1];
        }
    }
    return NULL;
}

/* `word` is the argument in which getopt_long found the option. Messages leave out its value,
 * which may be a password. */
static int take_option(struct invocation *call, const struct syntax *syntax, int option,
                       const char *word)
{
    const bool is_long = word[1] == '-';
    const int size = (int)strcspn(word, "=: ");
    if (is_long && !is_spelled_out(syntax, word)) {
        const char *hint = hint_for_etcdctl(word, (size_t)size);
        return fail_usage(call->command, "unknown option %.*s%s", size, word,
                          hint ? hint : hint_for_unknown(call));
    }
    switch (option) {
    case '?':
        return is_long ? fail_usage(call->command, "%.*s takes no value", size, word)
                       : fail_usage(call->command, "unknown option -%c%s", optopt,
                                    hint_for_unknown(call));
    case ':':
        return fail_usage(call->command, "%s needs a value", word);
    case 'h':
        call->help = true;
        return 0;
    case OPTION_VERBOSE:
        call->verbose = true;
        return 0;
    case OPTION_VERSION:
        call->version = true;
        return 0;
    default:
        if (option >= OPTION_SETTING) {
            return take_setting(call, (size_t)(option - OPTION_SETTING), optarg);
        }
        take_flag(call, option, optarg);
        return 0;
    }
}

/* Whether the value of the option that was just taken goes on in the next argument, as in
 * "--ttl 10 s" or "--endpoints a:1, b:2". */
static bool is_split(const struct invocation *call, int option, const char *value, const char *next)
{
    if (!value) {
        return false;
    }
    bool may_be_time = option >= OPTION_SETTING;
    for (size_t i = 0; call->command && call->command->flags[i].name; i++) {
        const char *kind = call->command->flags[i].value;
        may_be_time |= call->flags[i] == value && kind &&
                       (strcmp(kind, "DURATION") == 0 || strcmp(kind, "PERIOD") == 0);
    }
    const size_t size = strlen(value);
    if (!may_be_time || size == 0 || *next == '-') {
        return false;
    }
    char joined[32];
    snprintf(joined, sizeof joined, "%s%s", value, next);
    return value[size - 1] == ',' ||
           (strspn(value, "0123456789.") == size && isalpha((unsigned char)*next) &&
            lf_parse_duration(joined, &(int64_t){0}) == 0);
}

static int check_shape(const struct invocation *call)
{
    const struct command *command = call->command;
    if (!command) {
        return fail_usage(NULL, "a subcommand is missing");
    }
    if (command->runs_program && !*call->program) {
        return fail_usage(command, "the command to run is missing: it goes after \"--\"");
    }
    if (call->operand_count < command->operands_min) {
        return fail_usage(command, "an argument is missing");
    }
    if (call->operand_count > command->operands_max) {
        return fail_usage(command, "too many arguments");
    }
    return 0;
}

/* Called with call->program at what follows the first "--". That may also stand before operands
 * that start with a hyphen, and a command then comes after a second one. */
static int find_optional_program(struct invocation *call, bool after_separator)
{
    while (call->operand_count < call->command->operands_max && *call->program) {
        call->operands[call->operand_count++] = *call->program++;
        after_separator = false;
    }
    if (!after_separator && *call->program) {
        if (strcmp(*call->program++, "--") != 0) {
            return fail_usage(call->command, "too many arguments");
        }
        after_separator = true;
    }
    return after_separator && !*call->program && call->operand_count == call->command->operands_max
               ? fail_usage(call->command, "the command to run is missing: it goes after \"--\"")
               : 0;
}

/* As in flock(1), the flag "command" gives the program as text for the user's shell. */
static int take_shell_text(struct invocation *call)
{
    for (size_t i = 0; call->command && call->command->flags[i].name; i++) {
        if (!call->flags[i] || strcmp(call->command->flags[i].name, "command") != 0) {
            continue;
        }
        if (*call->program || call->repeated[i]) {
            return fail_usage(call->command, "there are two commands: give -c once, or \"--\"");
        }
        if (call->operand_count > 1) {
            return fail_usage(call->command,
                              "-c takes one name; if \"%s\" starts a command, put \"--\" before it",
                              call->operands[1]);
        }
        static char default_shell[] = _PATH_BSHELL;
        static char option[] = "-c";
        char *shell = getenv("SHELL");
        call->shell[0] = shell && *shell ? shell : default_shell;
        call->shell[1] = option;
        call->shell[2] = strdup(call->flags[i]);
        call->program = call->shell;
        return call->shell[2] ? 0 : fail(STATUS_SYSTEM, "out of memory");
    }
    return 0;
}

int arguments_parse(int argc, char **argv, struct invocation *call)
{
    call->operands = calloc((size_t)argc + 1, sizeof *call->operands);
    if (!call->operands) {
        return fail(STATUS_SYSTEM, "out of memory");
    }
    struct syntax syntax;
    describe_syntax(NULL, &syntax);
    bool has_separator = false;
    const char *split = NULL;
    while (optind < argc) {
        const char *word = argv[optind];
        const int option = getopt_long(argc, argv, syntax.letters, syntax.options, NULL);
        if (option == -1) {
            has_separator = true;
            break;
        }
        const int status = option == OPERAND ? take_operand(call, &syntax, optarg)
                                             : take_option(call, &syntax, option, word);
        if (status != 0) {
            return status;
        }
        if (option != OPERAND && optind < argc && is_split(call, option, optarg, argv[optind])) {
            split = argv[optind];
        }
    }
    call->program = &argv[optind < argc ? optind : argc];
    if (call->help || call->version) {
        return 0;
    }
    /* Where any number of names will do, a slip would lock one more. */
    if (split && call->command && call->command->runs_program && call->operand_count > 1) {
        return fail_usage(call->command,
                          "\"%s\" would be a lock's name: if it belongs to the option before it, "
                          "remove the space",
                          split);
    }
    if (call->command && call->command->may_run_program) {
        const int status = find_optional_program(call, has_separator);
        return status == 0 ? check_shape(call) : status;
    }
    while (call->command && !call->command->runs_program && *call->program) {
        call->operands[call->operand_count++] = *call->program++;
    }
    const int status = take_shell_text(call);
    return status == 0 ? check_shape(call) : status;
}

void arguments_clear(struct invocation *call)
{
    for (size_t i = 0; i < SETTINGS_MAX; i++) {
        free(call->settings[i]);
    }
    free(call->shell[2]);
    free(call->operands);
}

int flag_duration(const struct invocation *call, size_t flag, int64_t most_ms, int64_t *out_ms)
{
    const char *text = call->flags[flag];
    const char *name = call->command->flags[flag].name;
    if (!text) {
        return 0;
    }
    if (lf_parse_duration(text, out_ms) != 0) {
        return fail(STATUS_USAGE, "--%s: %s", name, lf_last_error());
    }
    if (*out_ms > most_ms) {
        return fail(STATUS_USAGE, "--%s: %s is too long: the limit is %" PRId64 "h", name, text,
                    most_ms / 3600000);
    }
    return 0;
}

int flag_max_hold(const struct invocation *call, size_t flag, int64_t *out_ms)
{
    const int status = flag_duration(call, flag, YEAR_MS, out_ms);
    if (status == 0 && *out_ms > 0 && *out_ms < MAX_HOLD_MIN_MS) {
        return fail(STATUS_USAGE, "--max-hold must be at least %dms, to leave time for stopping",
                    MAX_HOLD_MIN_MS);
    }
    return status;
}

int flag_number(const struct invocation *call, size_t flag, int64_t least, int64_t most,
                int64_t *out)
{
    const char *text = call->flags[flag];
    if (text && (!parse_number(text, out) || *out < least || *out > most)) {
        return fail(STATUS_USAGE, "--%s: \"%s\" is not a whole number from %" PRId64 " to %" PRId64,
                    call->command->flags[flag].name, text, least, most);
    }
    return 0;
}

bool parse_number(const char *text, int64_t *out)
{
    char *end = NULL;
    errno = 0;
    *out = strtoll(text, &end, 10);
    return errno == 0 && end != text && end[strspn(end, " \t\r\n")] == '\0';
}
