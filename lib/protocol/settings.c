#include "protocol/settings.h"

#include <limits.h>
#include <signal.h>
#include <string.h>

enum {
    LOWER_CASE_BIT = 0x20,
    STANDARD_SIGNALS = 32, /* libc keeps those from here up to SIGRTMIN for itself */
};

/* The limits that the texts in setting_table state. */
enum {
    DEPTH_LIMIT = 4096,
    KEEP_LIMIT = 1000000,
    SHORTEST_PERIOD_MS = 10,
    LEAST_MEMORY_BYTES = 1 << 20,
    LEAST_DISK_BYTES = 64 << 10,
};
#define MOST_SAMPLE_BYTES (1ULL << 32)

/* The parsers use no strcasecmp or strtod: they run inside the first malloc, maybe before libc has
 * set up its locale tables. */
static bool same_word(const char *a, const char *b) {
    for (; *a && *b; a++, b++)
        if ((*a | LOWER_CASE_BIT) != (*b | LOWER_CASE_BIT))
            return false;
    return *a == *b;
}

static const char *parse_number(const char *text, double *number) {
    double digits = 0, scale = 1;
    bool any = false, fraction = false;
    for (;; text++) {
        if (*text >= '0' && *text <= '9') {
            digits = digits * 10 + (*text - '0');
            if (fraction)
                scale *= 10;
            any = true;
        } else if (*text == '.' && !fraction) {
            fraction = true;
        } else {
            break;
        }
    }
    *number = digits / scale;
    while (*text == ' ')
        text++;
    return any && *number < 1e18 ? text : NULL;
}

static bool scaled(double number, double unit, uint64_t *result) {
    if (number * unit >= 0x1p62)
        return false;
    *result = (uint64_t)(number * unit + 0.5);
    return true;
}

bool settings_parse_size(const char *text, uint64_t *bytes) {
    double number, unit = 1;
    const char *suffix = parse_number(text, &number);
    if (!suffix)
        return false;
    if (!*suffix || same_word(suffix, "B"))
        return scaled(number, 1, bytes);
    for (const char *letter = "kmgt"; *letter; letter++) {
        unit *= 1024;
        if ((*suffix | LOWER_CASE_BIT) == *letter &&
            (!suffix[1] || same_word(suffix + 1, "B") || same_word(suffix + 1, "iB")))
            return scaled(number, unit, bytes);
    }
    return false;
}

bool settings_parse_time(const char *text, uint64_t *ms) {
    static const struct {
        const char *name;
        double ms;
    } units[] = {{"", 1e3},     {"ms", 1},     {"s", 1e3},    {"m", 60e3},
                 {"min", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
    double number;
    const char *suffix = parse_number(text, &number);
    for (size_t i = 0; suffix && i < sizeof units / sizeof *units; i++)
        if (!strcmp(suffix, units[i].name))
            return scaled(number, units[i].ms, ms);
    return false;
}

bool settings_parse_percent(const char *text, double *percent) {
    const char *suffix = parse_number(text, percent);
    return suffix && !strcmp(suffix, "%");
}

bool settings_parse_count(const char *text, uint32_t least, uint32_t most, uint32_t *count) {
    double number;
    const char *suffix = parse_number(text, &number);
    if (!suffix || *suffix || strchr(text, '.') || number < least || number > most)
        return false;
    *count = (uint32_t)number;
    return true;
}

static int word_number(const char *text, const char *const *words) {
    for (int i = 0; words[i]; i++)
        if (same_word(text, words[i]))
            return i;
    return -1;
}

bool settings_parse_share(const char *text, uint32_t *file_mode) {
    static const uint32_t modes[] = {0600, 0640, 0644};
    int word = word_number(text, (const char *[]){"none", "group", "all", NULL});
    if (word >= 0)
        *file_mode = modes[word];
    return word >= 0;
}

static bool parse_share(struct settings *settings, const char *text) {
    return settings_parse_share(text, &settings->file_mode);
}

static bool parse_switch(const char *text, bool *on) {
    int word = word_number(
        text, (const char *[]){"0", "1", "no", "yes", "off", "on", "false", "true", NULL});
    *on = word % 2 == 1;
    return word >= 0;
}

static bool is_off(const char *text) {
    return same_word(text, "off") || same_word(text, "0");
}

static bool parse_dir(struct settings *settings, const char *text) {
    settings->dir = text;
    return strlen(text) < PATH_MAX / 2;
}

/* Reads what follows "RTMIN" or "RTMAX": nothing, or `sign` and a count. */
static bool parse_realtime_offset(const char *text, char sign, uint32_t *offset) {
    *offset = 0;
    if (!*text)
        return true;
    if (*text != sign)
        return false;
    return settings_parse_count(text + 1, 0, (uint32_t)(SIGRTMAX - SIGRTMIN), offset);
}

/* 0 if the text names no signal. */
static int signal_number(const char *text) {
    static const char *const names[STANDARD_SIGNALS] = {
    /* sigabbrev_np is of glibc 2.32 */
#define NAME(name) [SIG##name] = #name
        NAME(HUP),  NAME(INT),    NAME(QUIT),   NAME(USR1), NAME(USR2),  NAME(PIPE), NAME(ALRM),
        NAME(TERM), NAME(STKFLT), NAME(CONT),   NAME(TSTP), NAME(TTIN),  NAME(TTOU), NAME(URG),
        NAME(XCPU), NAME(XFSZ),   NAME(VTALRM), NAME(PROF), NAME(WINCH), NAME(POLL), NAME(PWR)};
    uint32_t number = 0;
    if (settings_parse_count(text, 1, (uint32_t)SIGRTMAX, &number))
        return (int)number;
    if (!strncmp(text, "SIG", 3) || !strncmp(text, "sig", 3))
        text += 3;
    for (int signal = 1; signal < STANDARD_SIGNALS; signal++)
        if (names[signal] && same_word(text, names[signal]))
            return signal;
    if (!strncmp(text, "RTMIN", 5) && parse_realtime_offset(text + 5, '+', &number))
        return SIGRTMIN + (int)number;
    if (!strncmp(text, "RTMAX", 5) && parse_realtime_offset(text + 5, '-', &number))
        return SIGRTMAX - (int)number;
    return 0;
}

static bool parse_signal(struct settings *settings, const char *text) {
    int signal = settings->signal = signal_number(text);
    /* These cannot be caught, or catching them changes how the program fails or reaps. */
    static const int unusable[] = {SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE,
                                   SIGILL,  SIGABRT, SIGTRAP, SIGSYS, SIGCHLD};
    for (size_t i = 0; i < sizeof unusable / sizeof *unusable; i++)
        if (signal == unusable[i])
            return false;
    if (!signal)
        return same_word(text, "none");
    return signal < STANDARD_SIGNALS || signal >= SIGRTMIN;
}

static bool parse_depth(struct settings *settings, const char *text) {
    return settings_parse_count(text, 1, DEPTH_LIMIT, &settings->depth);
}

static bool parse_every(struct settings *settings, const char *text) {
    if (is_off(text))
        return true;
    return settings_parse_time(text, &settings->every_ms) &&
           settings->every_ms >= SHORTEST_PERIOD_MS;
}

static bool parse_growth(struct settings *settings, const char *text) {
    if (is_off(text))
        return true;
    if (strchr(text, '%'))
        return settings_parse_percent(text, &settings->growth_percent) &&
               settings->growth_percent > 0;
    return settings_parse_size(text, &settings->growth_bytes) && settings->growth_bytes;
}

static bool parse_keep(struct settings *settings, const char *text) {
    return settings_parse_count(text, 1, KEEP_LIMIT, &settings->keep);
}

static bool parse_children(struct settings *settings, const char *text) {
    int word = word_number(text, (const char *[]){"auto", "all", "none", NULL});
    settings->children = (enum children)word;
    return word >= 0;
}

static bool parse_only(struct settings *settings, const char *text) {
    settings->only = text;
    return true;
}

static bool parse_python(struct settings *settings, const char *text) {
    int word = word_number(text, (const char *[]){"frames", "objects", "off", NULL});
    settings->python = (enum python_mode)word;
    return word >= 0;
}

static bool parse_unwind(struct settings *settings, const char *text) {
    int word = word_number(text, (const char *[]){"fast", "libunwind", "verify", NULL});
    settings->unwinder = (enum unwinder)word;
    return word >= 0;
}

static bool parse_sample(struct settings *settings, const char *text) {
    if (is_off(text))
        return true;
    if (!settings_parse_size(text, &settings->sample_bytes))
        return false;
    return settings->sample_bytes && settings->sample_bytes <= MOST_SAMPLE_BYTES;
}

static bool parse_memory(struct settings *settings, const char *text) {
    return settings_parse_size(text, &settings->memory_bytes) &&
           settings->memory_bytes >= LEAST_MEMORY_BYTES;
}

static bool parse_disk(struct settings *settings, const char *text) {
    if (is_off(text))
        return true;
    return settings_parse_size(text, &settings->disk_bytes) &&
           settings->disk_bytes >= LEAST_DISK_BYTES;
}

static bool parse_seed(struct settings *settings, const char *text) {
    return settings_parse_count(text, 1, UINT32_MAX, &settings->seed);
}

static bool parse_quiet(struct settings *settings, const char *text) {
    return parse_switch(text, &settings->quiet);
}

static bool parse_leaks(struct settings *settings, const char *text) {
    return parse_switch(text, &settings->leaks);
}

static bool parse_scan(struct settings *settings, const char *text) {
    return parse_switch(text, &settings->scan);
}

static bool parse_patch(struct settings *settings, const char *text) {
    return parse_switch(text, &settings->patch);
}

static bool parse_visitors(struct settings *settings, const char *text) {
    return parse_switch(text, &settings->visitors);
}

static bool parse_paused(struct settings *settings, const char *text) {
    return parse_switch(text, &settings->paused);
}

static bool parse_events(struct settings *settings, const char *text) {
    return parse_switch(text, &settings->events);
}

const struct setting setting_table[] = {
    {"MTRACE_DIR", "dir", "DIR", "where files go (default: the starting directory)",
     "a path under 2048 bytes", parse_dir},
    {"MTRACE_SHARE", "share", "WHO", "who else may read the files: none (default), group or all",
     "none, group or all", parse_share},
    {"MTRACE_SIGNAL", "signal", "SIGNAL",
     "the signal that takes a snapshot, or none (default USR1)",
     "a signal that programs may catch, such as USR2 or 12, or none", parse_signal},
    {"MTRACE_DEPTH", "depth", "N", "frames kept for each stack (default 128)",
     "a number from 1 to 4096", parse_depth},
    {"MTRACE_MEMORY", "memory", "SIZE", "what the collector may spend on stacks (default 256M)",
     "a size of 1M or more, such as 512M", parse_memory},
    {"MTRACE_EVERY", "every", "TIME", "take a snapshot this often, such as 10m",
     "a time of 10ms or more, such as 30s or 10m", parse_every},
    {"MTRACE_GROWTH", "growth", "SIZE", "take one each time the heap gains this: 100M or 20%",
     "a size or a percentage, such as 100M or 20%", parse_growth},
    {"MTRACE_KEEP", "keep", "N", "automatic snapshots kept (default 100)",
     "a number from 1 to 1000000", parse_keep},
    {"MTRACE_DISK", "disk", "SIZE", "what the whole family may keep on disk, such as 1G",
     "a size of 64K or more, such as 1G", parse_disk},
    {"MTRACE_CHILDREN", "children", "WHICH", "descendants that leave files: auto, all or none",
     "auto, all or none", parse_children},
    {"MTRACE_ONLY", "only", "GLOB", "trace only programs whose name matches", "a glob", parse_only},
    {"MTRACE_VISITORS", "visitors", "0|1",
     "trace what `docker exec` and its like start (default 1)", "0 or 1", parse_visitors},
    {"MTRACE_SAMPLE", "sample", "SIZE", "estimate from one sample in this many bytes, such as 512K",
     "a size up to 4G, such as 512K", parse_sample},
    {"MTRACE_SEED", "seed", "N", "make the choice of samples repeatable",
     "a number from 1 to 4294967295", parse_seed},
    {"MTRACE_PAUSED", "paused", NULL, "start with recording off, until `mtracer resume`", "0 or 1",
     parse_paused},
    {"MTRACE_EVENTS", "events", NULL, "also keep a log of every event", "0 or 1", parse_events},
    {"MTRACE_LEAKS", "leaks", NULL, "at exit, find the blocks that nothing points to", "0 or 1",
     parse_leaks},
    {"MTRACE_SCAN", "scan", NULL, "in every numbered snapshot, find what holds each block",
     "0 or 1", parse_scan},
    {"MTRACE_PYTHON", "python", "WHAT", "frames, objects (each one, too), or off",
     "frames, objects or off", parse_python},
    {"MTRACE_PATCH", "patch", "0|1", "hook allocators that are linked in (default 1)", "0 or 1",
     parse_patch},
    {"MTRACE_UNWIND", "unwind", "HOW", "fast, libunwind, or verify (both, compared)",
     "fast, libunwind or verify", parse_unwind},
    {"MTRACE_QUIET", "quiet", NULL, "print nothing but errors", "0 or 1", parse_quiet},
};
const size_t setting_count = sizeof setting_table / sizeof *setting_table;

const char *settings_value_in(const char *entry, const char *name) {
    size_t length = strlen(name);
    if (strncmp(entry, name, length) != 0 || entry[length] != '=')
        return NULL;
    return entry + length + 1;
}

static const char *lookup(char *const *environment, const char *name) {
    for (; environment && *environment; environment++) {
        const char *value = settings_value_in(*environment, name);
        if (value)
            return *value ? value : NULL;
    }
    return NULL;
}

static struct family parse_family(const char *text) {
    if (!text)
        return (struct family){0};
    double pids[2];
    for (int i = 0; i < 2; i++) {
        text = parse_number(text, &pids[i]);
        if (!text || *text != ':' || pids[i] > INT_MAX)
            return (struct family){0};
        text++;
    }
    return (struct family){
        .first_pid = (int)pids[0], .first_collector_pid = (int)pids[1], .dir = text};
}

const struct setting *settings_load(struct settings *settings, char *const *environment,
                                    const char **bad_value) {
    *settings = (struct settings){.signal = SIGUSR1,
                                  .file_mode = 0600,
                                  .depth = 128,
                                  .keep = 100,
                                  .memory_bytes = 256 << 20,
                                  .patch = true,
                                  .visitors = true};
    settings->family = parse_family(lookup(environment, FAMILY_VARIABLE));
    settings->owns_runtime_files = lookup(environment, RUNTIME_FILES_VARIABLE);
    const char *runner = lookup(environment, RUNNER_VARIABLE);
    if (runner)
        settings_parse_count(runner, 1, INT_MAX, &settings->runner_pid);
    for (size_t i = 0; i < setting_count; i++) {
        *bad_value = lookup(environment, setting_table[i].variable);
        if (*bad_value && !setting_table[i].parse(settings, *bad_value))
            return &setting_table[i];
    }
    return NULL;
}
