/* mtracer: finds the command, parses its arguments, and prints its error once. */
#include "base/text.h"
#include "cli/command.h"

#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

__attribute__((format(printf, 3, 0))) static void put_line(FILE *out, const char *prefix,
                                                           const char *format, va_list args) {
    struct buffer safe = text_format_safe(8192, format, args);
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

struct screen screen_for(FILE *out) {
    struct winsize size = {0};
    bool is_terminal = !ioctl(fileno(out), TIOCGWINSZ, &size);
    const char *no_colour = getenv("NO_COLOR"), *columns = getenv("COLUMNS");
    long wanted = columns ? strtol(columns, NULL, 10) : 0;
    return (struct screen){
        .out = out,
        .columns = size.ws_col   ? size.ws_col
                   : wanted > 0  ? (size_t)wanted
                   : is_terminal ? 80
                                 : 0,
        .rows = size.ws_row,
        .colour = is_terminal && !(no_colour && *no_colour) && !text_same(getenv("TERM"), "dumb"),
    };
}

static int run(const struct command *command, char **argv) {
    struct arguments arguments = {0};
    struct error err;
    int status = -1;
    if (arguments_parse(&arguments, command, argv, &err)) {
        if (arguments.wants_help)
            help_print_command(stdout, command);
        status = arguments.wants_help ? STATUS_DONE : command->run(&arguments, &err);
    }
    if (status >= 0 && (fflush(stdout) || ferror(stdout))) {
        error_format_errno(&err, "cannot write to standard output");
        status = -1;
    }
    if (status < 0)
        complain("%s", err.text);
    arguments_release(&arguments);
    return status >= 0 ? status : command->runs_program ? STATUS_RUN_ERROR : STATUS_ERROR;
}

int main(int argc, char **argv) {
    const char *first = argc > 1 ? argv[1] : NULL;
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
    bool wants_help =
        text_same(first, "--help") || text_same(first, "-h") || text_same(first, "help");
    if (wants_help && command_named(argv[2]))
        help_print_command(stdout, command_named(argv[2]));
    else if (wants_help || !first)
        help_print_overview(wants_help ? stdout : stderr);
    else
        complain("there is no command \"%s\"; see `mtracer --help`", first);
    return wants_help ? STATUS_DONE : STATUS_ERROR;
}
