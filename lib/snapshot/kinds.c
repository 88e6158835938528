#include "snapshot/kinds.h"
#include "base/text.h"

const char *const snapshot_kind_names[SNAPSHOT_KINDS] = {
    [SNAPSHOT_PEAK] = "peak", [SNAPSHOT_CHECKPOINT] = "checkpoint",
    [SNAPSHOT_EXIT] = "exit", [SNAPSHOT_LIVE] = "now",
    [SNAPSHOT_LOG] = "log",   [SNAPSHOT_REPLAYED] = "replayed",
};

const char *const trigger_names[TRIGGERS] = {
    [TRIGGER_SIGNAL] = "signal", [TRIGGER_REQUEST] = "request",       [TRIGGER_API] = "api",
    [TRIGGER_LEAKS] = "leaks",   [TRIGGER_GROWTH] = "growth",         [TRIGGER_TIMER] = "timer",
    [TRIGGER_EXIT] = "exit",     [TRIGGER_CHECKPOINT] = "checkpoint", [TRIGGER_INSPECT] = "inspect",
    [TRIGGER_LIMIT] = "limit",
};

const char *const ending_words[ENDINGS] = {
    [ENDING_DETACH] = "left running by detach",
    [ENDING_EXIT] = "exited with status",
    [ENDING_SIGNAL] = "killed by signal",
    [ENDING_EXEC] = "replaced by exec",
    [ENDING_UNKNOWN] = "ended in a way that is not known (it was killed, or called _exit)",
};

enum snapshot_kind snapshot_kind_of(const char *name) {
    if (*name && !name[strspn(name, "0123456789")])
        return SNAPSHOT_NUMBERED;
    for (enum snapshot_kind kind = 0; kind < SNAPSHOT_KINDS; kind++)
        if (text_same(name, snapshot_kind_names[kind]))
            return kind;
    return SNAPSHOT_OTHER;
}

enum ending ending_of(const char *text) {
    if (!text)
        return ENDING_NONE;
    for (enum ending ending = ENDING_NONE + 1; ending < ENDING_UNKNOWN; ending++)
        if (text_starts(text, ending_words[ending]))
            return ending;
    return ENDING_UNKNOWN;
}
