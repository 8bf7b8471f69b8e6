#include "help.h"

#include <leasefence.h>
#include <stdio.h>

static void print_flag(const struct flag *flag)
{
    char form[64];
    snprintf(form, sizeof form, "%s %s", flag->name, flag->value ? flag->value : "");
    if (flag->letter) {
        printf("  -%c, --%-24s %s\n", flag->letter, form, flag->help);
    } else {
        printf("      --%-24s %s\n", form, flag->help);
    }
}

static void print_aliases(const struct command *command, int index)
{
    const struct flag *flag = &command->flags[index];
    char help[64];
    snprintf(help, sizeof help, "the same as --%s", flag->name);
    for (size_t i = 0; i < ALIASES_MAX; i++) {
        const struct alias *alias = &command->aliases[i];
        if (alias->flag == index && (alias->name || alias->letter)) {
            print_flag(&(struct flag){alias->name ? alias->name : flag->name, alias->letter,
                                      flag->value, alias->name ? help : "the same"});
        }
    }
}

static void print_settings(void)
{
    puts("\nSettings, before or after the subcommand, or in the environment:");
    lf_config *defaults = NULL;
    lf_config_new(&defaults);
    for (size_t i = 0; lf_setting_key(i); i++) {
        print_flag(&(struct flag){lf_setting_key(i), 0, "VALUE", lf_setting_help(i)});
        const char *value = lf_config_get(defaults, lf_setting_key(i));
        printf("%35s$%s%s%s\n", "", lf_setting_variable(i), value ? ", or else " : "",
               value ? value : "");
    }
    lf_config_free(defaults);
}

static void print_overview(void)
{
    puts("Usage: leasefence [SETTING...] SUBCOMMAND [ARGUMENT...]\n\n"
         "Locks and leader election on etcd, with fencing tokens.\n\n"
         "Subcommands, each with a --help of its own:");
    for (const struct command *const *command = commands; *command; command++) {
        printf("  %-8s %s\n", (*command)->name, (*command)->summary);
    }
}

void help_print(const struct command *command)
{
    if (command) {
        printf("Usage: leasefence %s %s\n\n%s\n", command->name, command->synopsis,
               command->description);
    } else {
        print_overview();
    }
    puts("\nOptions:");
    for (int i = 0; command && command->flags[i].name; i++) {
        print_flag(&command->flags[i]);
        print_aliases(command, i);
    }
    print_flag(&(struct flag){"verbose", 0, NULL, "print the library's log on standard error"});
    print_flag(&(struct flag){"version", 0, NULL, "print the version"});
    print_flag(&(struct flag){"help", 'h', NULL, "print this help"});
    if (!command || command->uses_etcd) {
        print_settings();
    }
    puts("\nExit status: 64 usage, 69 etcd cannot be reached, 74 I/O failed, 75 not acquired,\n"
         "77 credentials refused, 79 lock lost or token refused. See leasefence(1) for more.");
}
