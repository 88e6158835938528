#include "cli/command.h"

#include "base/text.h"
#include "protocol/settings.h"

#include <string.h>
#include <sys/param.h>

enum { HELP_COLUMN = 24, LINE_COLUMNS = 80, HELP_COLUMNS = LINE_COLUMNS - HELP_COLUMN };

const char help_operands[] =
    "A SOURCE is a process's directory, a family (the folder that holds several), one\n"
    "snapshot, or a file from massif, ms_print or heaptrack. A SNAPSHOT is a number,\n"
    "a label, peak, checkpoint or exit.\n";

static const char *const group_titles[GROUP_COUNT] = {
    [GROUP_START] = "Start here",
    [GROUP_TRACE] = "Trace a program",
    [GROUP_LOOK_INSIDE] = "Look into a process now",
    [GROUP_READ] = "Read snapshots",
    [GROUP_SHARE] = "Share the results",
};

/* Each of the `lines` must end with a newline. */
static void put_indented(FILE *out, const char *lines) {
    while (*lines) {
        size_t length = strcspn(lines, "\n");
        fprintf(out, "  %.*s\n", (int)length, lines);
        lines += length + 1;
    }
}

/* Wraps `help` in its column. `used` columns of the first line are already taken. */
static void put_wrapped(FILE *out, int used, const char *help) {
    while (*help) {
        size_t length = strlen(help);
        if (length > HELP_COLUMNS) {
            const char *last_space = memrchr(help, ' ', HELP_COLUMNS + 1);
            length = (size_t)(last_space - help);
        }
        fprintf(out, "%*s%.*s\n", MAX(HELP_COLUMN - used, 1), "", (int)length, help);
        help += length;
        if (*help == ' ')
            help++;
        used = 0;
    }
}

static void put_option(FILE *out, const struct option_row *row) {
    int used = fprintf(out, "  ");
    if (row->letter)
        used += fprintf(out, "-%c, ", row->letter);
    used += fprintf(out, "--%s %s", row->name, text_or(row->operand, ""));
    put_wrapped(out, used, row->help);
}

void help_print_overview(FILE *out) {
    fputs("Examples:\n", out);
    put_indented(out, "LD_PRELOAD=libmtrace.so ./app &           # or: mtracer run ./app\n"
                      "kill -USR1 $!; sleep 60; kill -USR1 $!    # or: mtracer snap PID\n"
                      "mtracer diff mtrace.app.4100              # which call paths grew?\n");
    fputs("\nmtracer traces the heap of running programs, and reads heap snapshots.\n", out);
    for (enum command_group group = 0; group < GROUP_COUNT; group++) {
        fprintf(out, "\n%s:\n", group_titles[group]);
        for (size_t i = 0; i < command_count; i++)
            if (command_table[i].group == group)
                fprintf(out, "  %-11s%s\n", command_table[i].name, command_table[i].summary);
    }
    fprintf(out, "\n%s", help_operands);
    fputs("Exit status: 0 done, 1 a --fail-over gate tripped, 2 an error.\n"
          "See `mtracer COMMAND --help` for more.\n",
          out);
}

void help_print_command(FILE *out, const struct command *command) {
    fputs("Examples:\n", out);
    put_indented(out, command->examples);
    fprintf(out, "\nUsage: mtracer %s %s\n%s.\n", command->name, command->usage, command->summary);
    if (command->options || command->takes_settings)
        fputs("\nOptions:\n", out);
    for (enum option option = 0; option < OPTION_COUNT; option++)
        if (command_accepts(command, option))
            put_option(out, &option_table[option]);
    for (size_t i = 0; command->takes_settings && i < setting_count; i++)
        put_option(out, &(struct option_row){.name = setting_table[i].flag,
                                             .operand = setting_table[i].operand,
                                             .help = setting_table[i].help});
}
