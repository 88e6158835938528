/* kinds.h: what a snapshot is, what caused it, and how its process ended. Files and JSON hold these
 * as words; code goes by the kinds. */
#pragma once
#include <stdbool.h>

enum snapshot_kind {
    SNAPSHOT_OTHER,
    SNAPSHOT_NUMBERED,
    SNAPSHOT_PEAK,
    SNAPSHOT_CHECKPOINT,
    SNAPSHOT_EXIT,
    SNAPSHOT_LIVE,     /* what `top` is sent; it is never saved */
    SNAPSHOT_LOG,      /* a part of an event log */
    SNAPSHOT_REPLAYED, /* rebuilt from an event log */
    SNAPSHOT_KINDS,
};
/* NULL for SNAPSHOT_OTHER and SNAPSHOT_NUMBERED. */
extern const char *const snapshot_kind_names[SNAPSHOT_KINDS];
enum snapshot_kind snapshot_kind_of(const char *name);
/* Whether a process's directory has files of that kind. */
static inline bool snapshot_kind_is_saved(enum snapshot_kind kind) {
    return kind >= SNAPSHOT_NUMBERED && kind <= SNAPSHOT_EXIT;
}

enum trigger {
    TRIGGER_NONE,
    TRIGGER_SIGNAL,
    TRIGGER_REQUEST,
    TRIGGER_API,
    TRIGGER_LEAKS,
    TRIGGER_GROWTH,
    TRIGGER_TIMER,
    TRIGGER_LIMIT, /* its control group is close to its limit on memory */
    TRIGGER_CHECKPOINT,
    TRIGGER_EXIT,
    TRIGGER_INSPECT, /* of a process that is not traced, or of a core file */
    TRIGGERS,
};
extern const char *const trigger_names[TRIGGERS];

enum ending {
    ENDING_NONE,
    ENDING_DETACH,
    ENDING_EXIT,
    ENDING_SIGNAL,
    ENDING_EXEC,
    ENDING_UNKNOWN,
    ENDINGS
};
/* How a snapshot's `ending` text starts. */
extern const char *const ending_words[ENDINGS];
enum ending ending_of(const char *text);
/* After a detach, and while it waits in exit, a process still has its memory. */
static inline bool ending_keeps_memory(enum ending ending) {
    return ending <= ENDING_EXIT;
}
