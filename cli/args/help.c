#include "cli/command.h"

#include "protocol/settings.h"

#include <string.h>

enum { HELP_COLUMN = 24, LINE_COLUMNS = 80 };

const char help_operands[] =
    "A SOURCE is a process's directory, a family (the folder that holds several), one\n"
    "snapshot, or a file from massif, ms_print or heaptrack. A SNAPSHOT is a number,\n"
    "a label, peak, checkpoint or exit.\n";

static const char *const group_titles[GROUP_COUNT] = {"Trace a program", "Look into a process now",
                                                      "Read snapshots", "Share the results"};

static void put_indented(FILE *out, const char *lines) {
    for (size_t length; *lines; lines += length + 1)
        fprintf(out, "  %.*s\n", (int)(length = strcspn(lines, "\n")), lines);
}

static void put_row(FILE *out, int used, const char *help) {
    while (*help) {
        size_t length = strlen(help);
        if (length > LINE_COLUMNS - HELP_COLUMN)
            length =
                (size_t)((const char *)memrchr(help, ' ', LINE_COLUMNS - HELP_COLUMN + 1) - help);
        fprintf(out, "%*s%.*s\n", used < HELP_COLUMN ? HELP_COLUMN - used : 1, "", (int)length,
                help);
        help += length + (help[length] == ' ');
        used = 0;
    }
}

static void put_option(FILE *out, const struct option_row *row) {
    int used = row->letter ? fprintf(out, "  -%c, ", row->letter) : fprintf(out, "  ");
    put_row(out, used + fprintf(out, "--%s %s", row->name, row->operand ? row->operand : ""),
            row->help);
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
        if (command->options >> option & 1)
            put_option(out, &option_table[option]);
    for (size_t i = 0; command->takes_settings && i < setting_count; i++)
        put_option(out, &(struct option_row){setting_table[i].flag, setting_table[i].operand,
                                             setting_table[i].help, 0});
}
