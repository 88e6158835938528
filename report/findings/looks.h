/* looks.h: the few snapshots of each process that findings are drawn from. */
#pragma once
#include "report/analysis/sheet.h"

enum { LOOK_LIMIT = 9, FAMILY_LOOKS = 5, PROCESS_LIMIT = 64 };

struct look {
    struct sheet *sheet; /* split by holder, if it has a scan */
    struct balance balance;
    double time; /* in milliseconds, if the looks have a clock */
};

/* Of one process, in order of time. Empty when zeroed. */
struct looks {
    struct look items[LOOK_LIMIT];
    size_t count;
    bool lacks_clock;
    bool has_ended;
};

/* Empty when zeroed. */
struct family_looks {
    struct looks *items;
    size_t count, capacity;
    bool is_hurried; /* the caller may set this: each of several processes then has FAMILY_LOOKS */
    size_t left_out; /* processes past PROCESS_LIMIT */
};

/* Takes over the sheet. A full list first drops the look that is nearest to its neighbours. */
void looks_add(struct looks *looks, struct sheet *sheet, double time);
void looks_release(struct looks *looks);
static inline const struct snapshot *looks_last(const struct looks *looks) {
    return looks->items[looks->count - 1].sheet->snapshot;
}
bool looks_have_holders(const struct looks *looks);

/* As looks_read, of a process's directory or a family that is open. */
bool looks_of_folder(struct family_looks *family, struct source *source, struct error *err);
/* Adds the looks of each process that the source has. Of `needs`, only `others` and `pins` count.
 */
bool looks_read(struct family_looks *family, const char *path, struct source_needs needs,
                struct error *err);
/* Adds at most that many numbered snapshots of a process's directory. */
void looks_read_past(struct looks *looks, struct place directory, size_t most);
void family_looks_release(struct family_looks *family);
