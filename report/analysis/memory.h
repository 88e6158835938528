/* memory.h: resident memory by use, in words. */
#pragma once
#include "report/analysis/sheet.h"

struct memory_part {
    enum fact fact;
    const char *name;
    int64_t bytes;
};
enum { MEMORY_PARTS = FACT_COUNT - FACT_HEAP_RESIDENT_BYTES };

/* In a fixed order, the live heap first. Returns how many; 0 if RSS was not divided. */
size_t memory_parts(const struct snapshot *snapshot, struct memory_part parts[MEMORY_PARTS]);
/* "RSS 9 MB: live heap 5 MB, ...", largest first. NULL if RSS was not divided. */
const char *memory_sum(struct arena *home, const struct sheet *sheet);
/* Says that the heap does not explain a change, and what does. NULL if the heap explains it. */
const char *memory_verdict(struct arena *home, const struct balance *change);
/* These five give NULL if there is nothing notable to say. */
const char *memory_of_closed_files(struct arena *home, const struct balance *change);
const char *memory_of_mapped_file(struct arena *home, const struct sheet *sheet);
const char *memory_of_untouched(struct arena *home, const struct balance *change);
const char *memory_of_threads(struct arena *home, int64_t unjoined, bool is_change);
/* Shared memory, huge pages, swap and copies. */
const char *memory_of_pages(struct arena *home, const struct sheet *sheet);
/* What its malloc has in use and free. NULL if the snapshot does not record that. */
const char *memory_of_malloc(struct arena *home, const struct snapshot *snapshot);
/* If much of RSS, or of its growth, is free memory in its malloc's heap: what would cure that. Else
 * NULL. */
const char *memory_remedy(struct arena *home, const struct sheet *sheet);
