/* The manual page, from the same rows as --help. */
#include "cli/command.h"

#include "base/text.h"
#include "protocol/settings.h"

static void put_text(FILE *out, const char *text) {
    for (; *text; text++) {
        if (*text == '-')
            fputs("\\-", out);
        else if (*text == '\\')
            fputs("\\e", out);
        else if (*text == '`')
            fputs("\\(aq", out);
        else
            fputc(*text, out);
    }
}

static void put_entry(FILE *out, const char *prefix, const char *name, const char *operand) {
    fprintf(out, "\\fB%s", prefix);
    put_text(out, name);
    fputs("\\fR", out);
    if (operand)
        fprintf(out, " %s", operand);
}

static void put_help(FILE *out, const char *help) {
    fputs("\n\\&", out);
    put_text(out, help);
    fputc('\n', out);
}

static void put_command(FILE *out, const struct command *command) {
    fprintf(out, ".SS %s\n", command->name);
    put_entry(out, "mtracer ", command->name, NULL);
    fputc(' ', out);
    put_text(out, command->usage);
    fprintf(out, "\n.PP\n%s.%s\n.PP\n.RS 2\n.EX\n", command->summary,
            command->takes_settings ? " It takes each variable of ENVIRONMENT as a flag." : "");
    put_text(out, command->examples);
    fputs(".EE\n.RE\n", out);
    for (enum option option = 0; option < OPTION_COUNT; option++) {
        const struct option_row *row = &option_table[option];
        if (!command_accepts(command, option))
            continue;
        fputs(".TP\n", out);
        if (row->letter)
            fprintf(out, "\\fB\\-%c\\fR, ", row->letter);
        put_entry(out, "\\-\\-", row->name, row->operand);
        put_help(out, row->help);
    }
}

void manual_print(FILE *out) {
    fputs(".TH MTRACER 1 \"\" \"mtrace " MTRACE_VERSION "\"\n.ad l\n.nh\n"
          ".SH NAME\nmtracer \\- trace the heap of running programs, and read heap snapshots\n"
          ".SH SYNOPSIS\n\\fBmtracer\\fR COMMAND [OPTIONS] [OPERANDS]\n"
          ".SH DESCRIPTION\n",
          out);
    put_text(out, help_operands);
    fputs(".SH COMMANDS\n", out);
    for (size_t i = 0; i < command_count; i++)
        put_command(out, &command_table[i]);
    fputs(".SH ENVIRONMENT\nThese are read by libmtrace.so. Sizes take K, M and G, in powers of "
          "1024; times take ms, s, m and h.\n",
          out);
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
        fprintf(out, ".TP\n\\fB%s\\fR=%s, ", row->variable, text_or(row->operand, "1"));
        put_entry(out, "\\-\\-", row->flag, row->operand);
        put_help(out, row->help);
    }
    fputs(".SH EXIT STATUS\n0 if done, 1 if a \\-\\-fail\\-over gate tripped, 2 on an error.\n"
          "\\fBrun\\fR gives the program's status if that is not 0, 128+N for a signal, and 125 "
          "for its own errors.\n"
          ".SH SEE ALSO\n\\fBlibmtrace\\fR(7), \\fBmtrace_snapshot\\fR(3), \\fBms_print\\fR(1)\n",
          out);
}
