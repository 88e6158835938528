/* mtracer: finds the command, parses its arguments, and prints its error once. */
#include "base/text.h"
#include "cli/command.h"

#include <stdarg.h>
#include <sys/ioctl.h>

enum { LINE_LIMIT_BYTES = 8192, USUAL_TERMINAL_COLUMNS = 80 };

__attribute__((format(printf, 3, 0))) static void put_line(FILE *out, const char *prefix,
                                                           const char *format, va_list args) {
    struct buffer safe = text_format_safe(LINE_LIMIT_BYTES, format, args);
    fflush(stdout);
    fprintf(out, "%s%s\n", prefix, buffer_text(&safe));
    VEC_FREE(safe);
}

void complain(const char *format, ...) {
    va_list args;
    va_start(args, format);
    put_line(stderr, "mtracer: ", format, args);
    va_end(args);
}

void say(const char *format, ...) {
    va_list args;
    va_start(args, format);
    put_line(stdout, "", format, args);
    va_end(args);
}

/* 0 if nothing limits the width. */
static size_t columns_for(struct winsize size, bool is_terminal) {
    if (size.ws_col)
        return size.ws_col;
    long wanted = strtol(text_or(getenv("COLUMNS"), ""), NULL, 10);
    if (wanted > 0)
        return (size_t)wanted;
    return is_terminal ? USUAL_TERMINAL_COLUMNS : 0;
}

static bool colour_is_wanted(void) {
    const char *no_colour = getenv("NO_COLOR");
    if (no_colour && *no_colour)
        return false;
    return !text_same(getenv("TERM"), "dumb");
}

struct screen screen_for(FILE *out) {
    struct winsize size = {0};
    bool is_terminal = !ioctl(fileno(out), TIOCGWINSZ, &size);
    return (struct screen){
        .out = out,
        .columns = columns_for(size, is_terminal),
        .rows = size.ws_row,
        .colour = is_terminal && colour_is_wanted(),
    };
}

static int parse_and_run(const struct command *command, char **argv, struct arguments *arguments,
                         struct error *err) {
    if (!arguments_parse(arguments, command, argv, err))
        return STATUS_FAILED;
    if (!arguments->wants_help)
        return command->run(arguments, err);
    help_print_command(stdout, command);
    return STATUS_DONE;
}

static int run(const struct command *command, char **argv) {
    struct arguments arguments = {0};
    struct error err;
    int status = parse_and_run(command, argv, &arguments, &err);
    if (status != STATUS_FAILED && (fflush(stdout) || ferror(stdout))) {
        error_format_errno(&err, "cannot write to standard output");
        status = STATUS_FAILED;
    }
    if (status == STATUS_FAILED) {
        complain("%s", err.text);
        status = command->runs_program ? STATUS_RUN_ERROR : STATUS_ERROR;
    }
    arguments_release(&arguments);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        help_print_overview(stderr);
        return STATUS_ERROR;
    }
    const char *first = argv[1];
    if (command_named(first))
        return run(command_named(first), argv + 2);
    if (text_same(first, "--version") || text_same(first, "version")) {
        puts("mtracer " MTRACE_VERSION);
        return STATUS_DONE;
    }
    if (text_same(first, "--manual")) {
        manual_print(stdout);
        return STATUS_DONE;
    }
    if (text_same(first, "--complete")) {
        complete_print(argv + 2);
        return STATUS_DONE;
    }
    if (text_same(first, "--help") || text_same(first, "-h") || text_same(first, "help")) {
        const struct command *topic = command_named(argv[2]);
        if (topic)
            help_print_command(stdout, topic);
        else
            help_print_overview(stdout);
        return STATUS_DONE;
    }
    complain("there is no command \"%s\"; see `mtracer --help`", first);
    return STATUS_ERROR;
}
