#include "snapshot/messages.h"
#include "base/alloc.h"

#include <fnmatch.h>
#include <string.h>

static const struct {
    const char *name;
    const char *stored_text; /* a glob for its text in the files that store no kinds */
} kinds[MESSAGE_KINDS] = {
    [WARNING_SAMPLED] = {"sampled", "figures are estimates from a sample*"},
    [WARNING_CORRUPTION] = {"corruption", "incomplete: the program overwrote*"},
    [WARNING_COLLECTOR_SILENT] = {"collector_silent", "incomplete: the collector did not answer*"},
    [WARNING_NO_RING] = {"no_ring", "incomplete: * events are missing, from threads*"},
    [WARNING_LOST_TO_HANDLER] = {"lost_to_handler", "incomplete: * events may be missing*"},
    [WARNING_OWN_ALLOCATOR] = {"own_allocator", "incomplete: the program has a malloc*"},
    [WARNING_LINKED_ALLOCATOR] = {"linked_allocator"},
    [WARNING_DESTROYED_HEAP] = {"destroyed_heap"},
    [WARNING_LATE_START] = {"late_start", "tracing began after the process did*"},
    [WARNING_UNFOLLOWED_FORK] = {"unfollowed_fork", "incomplete: it was made by a raw clone*"},
    [WARNING_PAUSED] = {"paused", "recording was paused*"},
    [WARNING_INEXACT_FORK] = {"inexact_fork", "the process was slow to start after its fork*"},
    [WARNING_UNSEEN_FREES] = {"unseen_frees", "* blocks were freed by a route that is not hooked*"},
    [WARNING_SECOND_LIBC] = {"second_libc", "incomplete: dlmopen loaded a second libc*"},
    [WARNING_HIDDEN_OBJECTS] = {"hidden_objects", "incomplete: under * objects of any size*"},
    [WARNING_GLIB_SLICES] = {"glib_slices", "incomplete: GLib's slice allocator*"},
    [WARNING_UNREAD_HEAP] = {"unread_heap"},
    [WARNING_CUT_CORE] = {"cut_core"},
    [WARNING_REPLACED] = {"replaced"},
    [WARNING_NO_EXIT] = {"no_exit"},
    [WARNING_MISSING_MEMBER] = {"missing_member"},
    [WARNING_LOG_UNFINISHED] = {"log_unfinished"},
    [WARNING_CONTRADICTION] = {"contradiction", "the file contradicts itself*"},
    [WARNING_UNSURE_AGES] = {"unsure_ages"},
    [WARNING_THRESHOLD_IN_PAIR] = {"threshold_in_pair"},
    [WARNING_THRESHOLD_IN_TREND] = {"threshold_in_trend"},
    [NOTE_NO_SCAN] = {"no_scan", "there was no scan for leaks: *"},
    [NOTE_MOMENT] = {"moment"},
    [NOTE_FOLDED] = {"folded"},
    [NOTE_WHOLE_HEAP] = {"completed"},
    [NOTE_UNREAD_OBJECTS] = {"unread_objects"},
    [NOTE_CANNOT_SCAN] = {"cannot_scan"},
    [NOTE_RUNTIME] = {"runtime"},
    [NOTE_PARTLY_RECORDED] = {"partly_recorded"},
    [NOTE_UNSEEN_RUNTIME] = {"unseen_runtime"},
    [NOTE_PINNED] = {"pinned"},
    [NOTE_SCAN_FAILED] = {"scan_failed"},
    [NOTE_MISSING_NAMES] = {"missing_names", "* has *debug *"},
};

const struct message *message_find_incomplete(const struct message_list *warnings) {
    VEC_EACH (warning, *warnings) {
        switch (warning->kind) {
        case WARNING_SAMPLED:
        case WARNING_LATE_START:
        case WARNING_PAUSED:
        case WARNING_REPLACED:
        case WARNING_UNSEEN_FREES: /* these hide nothing from a total */
        case WARNING_CONTRADICTION:
        case WARNING_THRESHOLD_IN_PAIR:
        case WARNING_THRESHOLD_IN_TREND:
        case WARNING_UNSURE_AGES: /* has a bound: `unsure_bytes` */
            break;
        default:
            return warning;
        }
    }
    return NULL;
}

const struct message *message_find(const struct message_list *list, enum message_kind kind) {
    VEC_EACH (message, *list)
        if (message->kind == kind)
            return message;
    return NULL;
}

void message_remove(struct message_list *list, enum message_kind kind) {
    size_t kept = 0;
    VEC_EACH (message, *list)
        if (message->kind != kind)
            list->items[kept++] = *message;
    list->count = kept;
}

const char *message_kind_name(enum message_kind kind) {
    return kinds[kind].name;
}

static enum message_kind end_of_sort(enum message_kind other) {
    return message_is_warning(other) ? NOTE_OTHER : MESSAGE_KINDS;
}

enum message_kind message_kind_named(const char *name, enum message_kind other) {
    for (enum message_kind kind = other + 1; kind < end_of_sort(other); kind++)
        if (!strcmp(name, kinds[kind].name))
            return kind;
    return other;
}

enum message_kind message_kind_of_text(const char *text, enum message_kind other) {
    for (enum message_kind kind = other + 1; kind < end_of_sort(other); kind++)
        if (kinds[kind].stored_text && !fnmatch(kinds[kind].stored_text, text, 0))
            return kind;
    return other;
}
