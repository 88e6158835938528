/* settings.h: the MTRACE_ variables. The shim, the collector and mtracer read this one table. */
#pragma once
#include "protocol/launch.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum children { CHILDREN_AUTO, CHILDREN_ALL, CHILDREN_NONE };
enum python_mode { PYTHON_FRAMES, PYTHON_OBJECTS, PYTHON_OFF };
enum unwinder { UNWIND_FAST, UNWIND_LIBUNWIND, UNWIND_VERIFY };

/* The strings point into the text that was parsed. A zero turns a feature off. */
struct settings {
    const char *dir, *only;
    int signal;
    uint32_t depth, keep, seed, runner_pid;
    uint64_t every_ms, growth_bytes, sample_bytes, memory_bytes, disk_bytes;
    double growth_percent;
    uint32_t file_mode; /* as MTRACE_SHARE asks */
    enum children children;
    enum unwinder unwinder;
    enum python_mode python;
    bool owns_runtime_files; /* `mtracer run` has asked a runtime for its perf map */
    bool quiet, leaks, scan, paused, events, patch, visitors;
    struct family family; /* zeroed in the first traced process */
};

struct setting {
    const char *variable, *flag;
    const char *operand; /* NULL for a switch, whose flag means "1" */
    const char *help, *expected;
    bool (*parse)(struct settings *settings, const char *text);
};

extern const struct setting setting_table[];
extern const size_t setting_count;

/* On a bad value, returns its row and points `*bad_value` at it. Empty values count as unset. */
const struct setting *settings_load(struct settings *settings, char *const *environment,
                                    const char **bad_value);
/* What follows "NAME=" in `entry`, or NULL. */
const char *settings_value_in(const char *entry, const char *name);

/* "512", "1.5M", "2GiB": powers of 1024. */
bool settings_parse_size(const char *text, uint64_t *bytes);
/* "250ms", "10m"; seconds if it has no unit. */
bool settings_parse_time(const char *text, uint64_t *ms);
/* "none", "group" or "all", as the mode of a file. */
bool settings_parse_share(const char *text, uint32_t *file_mode);
/* "20%" */
bool settings_parse_percent(const char *text, double *percent);
bool settings_parse_count(const char *text, uint32_t least, uint32_t most, uint32_t *count);
