/* command.h: mtracer's commands and options. Dispatch, parsing and help read the same rows. */
#pragma once
#include "base/alloc.h"
#include "base/arena.h"
#include "base/error.h"
#include "report/analysis/view.h"

enum {
    STATUS_FAILED = -1, /* not an exit status: `err` is set, and is yet to be printed */
    STATUS_DONE,
    STATUS_GATE,
    STATUS_ERROR,
    STATUS_RUN_ERROR = 125,
};

enum option {
    OPTION_JSON,
    OPTION_TREE,
    OPTION_TOP_DOWN,
    OPTION_BY,
    OPTION_METRIC,
    OPTION_THRESHOLD,
    OPTION_DEPTH,
    OPTION_TOP,
    OPTION_FOCUS,
    OPTION_IGNORE,
    OPTION_ALLOC_FN,
    OPTION_SUPPRESSIONS,
    OPTION_FULL,
    OPTION_NEW,
    OPTION_OLDER_THAN,
    OPTION_AT,
    OPTION_HEAP,
    OPTION_HISTOGRAMS,
    OPTION_FAIL_OVER,
    OPTION_ALLOW_INCOMPLETE,
    OPTION_FAMILY,
    OPTION_LABEL,
    OPTION_DIR,
    OPTION_DEBUG_DIR,
    OPTION_SYSROOT,
    OPTION_GLIBC,
    OPTION_DEBUGINFOD,
    OPTION_FORMAT,
    OPTION_OUTPUT,
    OPTION_SHARE,
    OPTION_FORCE,
    OPTION_INTERVAL,
    OPTION_UPDATES,
    OPTION_FROM,
    OPTION_TO,
    OPTION_MIN_SIZE,
    OPTION_MAX_SIZE,
    OPTION_THREAD,
    OPTION_FUNCTION,
    OPTION_UNFREED,
    OPTION_FOLLOW,
    OPTION_LISTEN,
    OPTION_FOR,
    OPTION_ATTACH,
    OPTION_SOURCE,
    OPTION_SOURCE_DIR,
    OPTION_RUNTIME_FLAGS,
    OPTION_NO_RUNTIME_FLAGS,
    OPTION_COUNT,
};
#define ACCEPTS(name) (1ULL << OPTION_##name)

struct option_row {
    const char *name, *operand, *help;
    char letter;
};
extern const struct option_row option_table[OPTION_COUNT];

struct text_list {
    const char **items;
    size_t count, capacity;
};

struct arguments {
    struct text_list operands;
    struct text_list options[OPTION_COUNT]; /* each value given; "" for a switch */
    struct text_list settings;              /* as "MTRACE_NAME=value" */
    bool wants_help;
    struct arena arena;
};

enum command_group {
    GROUP_START,
    GROUP_TRACE,
    GROUP_LOOK_INSIDE,
    GROUP_READ,
    GROUP_SHARE,
    GROUP_COUNT
};

struct command {
    const char *name, *usage, *summary;
    const char *examples;
    uint64_t options;
    enum command_group group; /* the heading that --help lists it under */
    bool takes_settings;
    bool takes_traced_pid, takes_snapshots; /* as operands, which the shells then complete */
    bool runs_program; /* its first operand ends the options, and its own errors give 125 */
    size_t fewest_operands, most_operands;
    /* Returns the exit status; or STATUS_FAILED, with `err` set. */
    int (*run)(struct arguments *arguments, struct error *err);
};
extern const struct command command_table[];
extern const size_t command_count;
/* NULL if no command has that name, or if `name` is NULL. */
const struct command *command_named(const char *name);
bool command_accepts(const struct command *command, enum option option);

bool arguments_parse(struct arguments *arguments, const struct command *command, char **argv,
                     struct error *err);
void arguments_release(struct arguments *arguments);
/* The last value given, or NULL. */
const char *arguments_value(const struct arguments *arguments, enum option option);
/* Each leaves the result alone if the option is absent. */
bool arguments_size(const struct arguments *arguments, enum option option, int64_t *bytes,
                    struct error *err);
bool arguments_time(const struct arguments *arguments, enum option option, int64_t *ms,
                    struct error *err);
bool arguments_count(const struct arguments *arguments, enum option option, uint32_t *count,
                     struct error *err);
/* `words` ends with NULL. */
bool arguments_choice(const struct arguments *arguments, enum option option,
                      const char *const *words, int *choice, struct error *err);

extern const char help_operands[];
/* Prints the manual page, in roff. */
void manual_print(FILE *out);
/* Prints what the last of `words` could become, one candidate a line; none means that a file is
 * wanted. */
void complete_print(char **words);
void help_print_overview(FILE *out);
void help_print_command(FILE *out, const struct command *command);
/* What fits `out`, and whether it takes colour. */
struct screen screen_for(FILE *out);
/* Prints "mtracer: " and the message, made safe, on stderr. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);

/* Prints a line, made safe, on stdout. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

int why_main(struct arguments *arguments, struct error *err);
int run_main(struct arguments *arguments, struct error *err);
int ps_main(struct arguments *arguments, struct error *err);
int snap_main(struct arguments *arguments, struct error *err);
int pause_main(struct arguments *arguments, struct error *err);
int resume_main(struct arguments *arguments, struct error *err);
int attach_main(struct arguments *arguments, struct error *err);
int detach_main(struct arguments *arguments, struct error *err);
int top_main(struct arguments *arguments, struct error *err);
int events_main(struct arguments *arguments, struct error *err);
int leaks_main(struct arguments *arguments, struct error *err);
int holders_main(struct arguments *arguments, struct error *err);
int inspect_main(struct arguments *arguments, struct error *err);
int list_main(struct arguments *arguments, struct error *err);
int print_main(struct arguments *arguments, struct error *err);
int diff_main(struct arguments *arguments, struct error *err);
int trend_main(struct arguments *arguments, struct error *err);
int html_main(struct arguments *arguments, struct error *err);
int export_main(struct arguments *arguments, struct error *err);
int serve_main(struct arguments *arguments, struct error *err);
int symbolize_main(struct arguments *arguments, struct error *err);
