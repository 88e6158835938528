/* messages.h: what a snapshot says about itself. A warning says why figures are not exact; a note
 * says anything else. The text is for people, and code goes by the kind. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

enum message_kind {
    WARNING_OTHER, /* also any kind that a later version added */
    /* The recording's blind spots, in the order that snapshots list them. */
    WARNING_SAMPLED,
    WARNING_CORRUPTION,
    WARNING_COLLECTOR_SILENT,
    WARNING_NO_RING,
    WARNING_LOST_TO_HANDLER,
    WARNING_OWN_ALLOCATOR,
    WARNING_LINKED_ALLOCATOR,
    WARNING_DESTROYED_HEAP,
    WARNING_LATE_START,
    WARNING_UNFOLLOWED_FORK,
    WARNING_PAUSED,
    WARNING_INEXACT_FORK,
    WARNING_UNSEEN_FREES,
    WARNING_SECOND_LIBC,
    WARNING_HIDDEN_OBJECTS,
    WARNING_GLIB_SLICES,
    /* Warnings of a scan that takes its blocks from the allocator. */
    WARNING_UNREAD_HEAP,
    WARNING_CUT_CORE,
    /* Warnings that readers add. */
    WARNING_REPLACED,
    WARNING_NO_EXIT,
    WARNING_MISSING_MEMBER,
    WARNING_LOG_UNFINISHED,
    WARNING_CONTRADICTION,
    WARNING_UNSURE_AGES,
    WARNING_THRESHOLD_IN_PAIR,
    WARNING_THRESHOLD_IN_TREND,

    NOTE_OTHER,
    NOTE_NO_SCAN, /* as the process did not call exit */
    NOTE_SCAN_FAILED,
    NOTE_MISSING_NAMES,
    NOTE_CANNOT_SCAN,
    NOTE_MOMENT, /* two runs differ at another moment than their exits */
    NOTE_UNREAD_OBJECTS,
    NOTE_FOLDED, /* from here on, a later snapshot's note replaces an earlier one's */
    NOTE_WHOLE_HEAP,
    NOTE_PINNED,
    NOTE_PARTLY_RECORDED,
    NOTE_UNSEEN_RUNTIME, /* see runtime_heaps.h */
    NOTE_RUNTIME,        /* what it would take to see more of an interpreter or a JIT */
    MESSAGE_KINDS,
};

struct message {
    enum message_kind kind;
    const char *text;
};
struct message_list {
    struct message *items;
    size_t count, capacity;
};

static inline bool message_is_warning(enum message_kind kind) {
    return kind < NOTE_OTHER;
}
/* The first that says that data is missing against the user's will, or NULL. Sampling, a pause and
 * an attach were chosen. */
const struct message *message_find_incomplete(const struct message_list *warnings);
/* The first of that kind, or NULL. */
const struct message *message_find(const struct message_list *list, enum message_kind kind);
void message_remove(struct message_list *list, enum message_kind kind);

/* The kind's name in a .snap file; NULL for WARNING_OTHER and NOTE_OTHER. */
const char *message_kind_name(enum message_kind kind);
/* The kind that a file names so, among those of the sort of `other`, which is WARNING_OTHER or
 * NOTE_OTHER. If there is none, `other`. */
enum message_kind message_kind_named(const char *name, enum message_kind other);
/* As message_kind_named, for files that store no kinds: massif files, and the oldest snapshots. */
enum message_kind message_kind_of_text(const char *text, enum message_kind other);
