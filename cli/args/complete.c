/* mtracer --complete WORDS...: what the last word could become, for the shells' scripts. */
#include "base/files.h"
#include "base/text.h"
#include "cli/command.h"
#include "client/collectors.h"
#include "protocol/settings.h"
#include "report/export/export.h"
#include "sources/source.h"

static void offer(const char *begun, const char *prefix, const char *word) {
    char whole[256];
    snprintf(whole, sizeof whole, "%s%s", prefix, word);
    if (text_starts(whole, begun))
        puts(whole);
}

static void offer_values(const char *begun, const char *option) {
    static const char *const choices[][10] = {
        /* each row ends with NULL */
        {"--by", "function", "file", "module", "thread", "process", "holder", "type", "size"},
        {"--children", "auto", "all", "none"},
        {"--unwind", "fast", "libunwind", "verify"},
        {"--signal", "USR1", "USR2", "none"},
    };
    for (size_t row = 0; row < COUNT_OF(choices); row++)
        for (size_t i = 1; !strcmp(option, choices[row][0]) && choices[row][i]; i++)
            offer(begun, "", choices[row][i]);
    if (!strcmp(option, "--metric"))
        for (size_t i = 0; i < FIGURE_COUNT; i++)
            offer(begun, "", figure_table[i].name);
    if (!strcmp(option, "--format") || !strcmp(option, "-f"))
        for (size_t i = 0; export_formats[i].name; i++)
            offer(begun, "", export_formats[i].name);
}

static void offer_options(const char *begun, const struct command *command) {
    for (enum option option = 0; option < OPTION_COUNT; option++)
        if (command_accepts(command, option))
            offer(begun, "--", option_table[option].name);
    for (size_t i = 0; command->takes_settings && i < setting_count; i++)
        offer(begun, "--", setting_table[i].flag);
    offer(begun, "--", "help");
}

static void offer_pids(const char *begun) {
    struct traced_list list = client_list();
    VEC_EACH (traced, list) {
        char pid[16];
        snprintf(pid, sizeof pid, "%d", traced->pid);
        offer(begun, "", pid);
    }
    VEC_FREE(list);
}

/* Only of a directory: a file could take long to read. */
static void offer_snapshots(const char *begun, const char *path) {
    if (!file_is_folder(path))
        return;
    struct error ignored;
    struct source *source = source_open(path, &(struct source_needs){0}, &ignored);
    if (!source)
        return;
    VEC_EACH (entry, source->entries)
        offer(begun, "", entry->name);
    source_close(source);
}

static void offer_arguments(const struct command *command, char **words, const char *begun,
                            const char *previous) {
    struct arguments arguments = {0};
    struct error problem;
    bool lacks_value = !arguments_parse(&arguments, command, words, &problem) &&
                       problem.kind == ERROR_MISSING_VALUE;
    bool has_operand = arguments.operands.count;
    if (command->runs_program && has_operand)
        ; /* the program's own arguments */
    else if (*begun == '-')
        offer_options(begun, command);
    else if (lacks_value)
        offer_values(begun, previous);
    else if (has_operand && command->takes_snapshots)
        offer_snapshots(begun, arguments.operands.items[arguments.operands.count - 1]);
    else if (!has_operand && command->takes_traced_pid)
        offer_pids(begun);
    arguments_release(&arguments);
}

void complete_print(char **words) {
    size_t count = 0;
    while (words[count])
        count++;
    const char *begun = count ? words[count - 1] : "";
    bool wants_command = count <= 1 || (count == 2 && !strcmp(words[0], "help"));
    if (wants_command) {
        for (size_t i = 0; i < command_count; i++)
            offer(begun, "", command_table[i].name);
        return;
    }
    const struct command *command = command_named(words[0]);
    if (!command)
        return;
    words[count - 1] = NULL;
    offer_arguments(command, words + 1, begun, words[count - 2]);
}
