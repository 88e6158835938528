#include "report/analysis/memory.h"

#include "base/text.h"
#include "heaps/heaps.h"

#include <sys/param.h>

enum {
    NOTABLE_BYTES = 1 << 20, /* of growth outside the heap */
    NOTABLE_PARTS_OF_GROWTH =
        10, /* a use is named if it has one part in this many of that growth */
    NOTABLE_IDLE_BYTES = 4 << 20, /* of free but resident memory */
    NOTABLE_PARTS_OF_RSS = 5, /* idle memory needs a remedy if it is one part in this many of RSS */
};

size_t memory_parts(const struct snapshot *snapshot, struct memory_part parts[MEMORY_PARTS]) {
    const char *const names[MEMORY_PARTS] = {
        "live heap",
        "allocator slack",
        "direct mappings",
        "files",
        "stacks",
        "tracer",
        snapshot_knows(snapshot, FACT_SLACK_BYTES) ? "other" : "unrecorded blocks and other"};
    if (!snapshot_knows(snapshot, FACT_OTHER_BYTES))
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < MEMORY_PARTS; i++) {
        enum fact fact = FACT_HEAP_RESIDENT_BYTES + i;
        if (snapshot_knows(snapshot, fact))
            parts[count++] = (struct memory_part){
                .fact = fact, .name = names[i], .bytes = snapshot->facts[fact]};
    }
    return count;
}

static int largest_first(const void *left, const void *right) {
    const struct memory_part *a = left, *b = right;
    if (llabs(a->bytes) != llabs(b->bytes))
        return ORDER(llabs(b->bytes), llabs(a->bytes));
    return strcmp(a->name, b->name);
}

const char *memory_sum(struct arena *home, const struct sheet *sheet) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct memory_part parts[MEMORY_PARTS];
    size_t count = memory_parts(snapshot, parts);
    if (!count)
        return NULL;
    sort(parts, count, sizeof *parts, largest_first);
    bool sign = sheet->difference;
    const char *text =
        arena_printf(home, "RSS %s", text_bytes(snapshot->facts[FACT_RSS_BYTES], sign).text);
    /* Pages of a block that were never touched are live, but not resident. */
    bool heap_differs = strcmp(text_bytes(snapshot->facts[FACT_HEAP_RESIDENT_BYTES], sign).text,
                               text_bytes(snapshot->totals[LIVE_BYTES], sign).text) != 0;
    for (size_t i = 0; i < count && parts[i].bytes; i++) {
        const char *name = parts[i].name;
        if (heap_differs && parts[i].fact == FACT_HEAP_RESIDENT_BYTES)
            name = arena_printf(home, "resident %s", name);
        text = arena_printf(home, "%s%s %s %s", text, i ? "," : ":", name,
                            text_bytes(parts[i].bytes, sign).text);
    }
    return arena_printf(home, "%s; virtual %s", text,
                        text_bytes(snapshot->facts[FACT_VIRTUAL_BYTES], sign).text);
}

const char *memory_verdict(struct arena *home, const struct sheet *sheet) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct memory_part parts[MEMORY_PARTS];
    if (!sheet->difference)
        return NULL;
    size_t count = memory_parts(snapshot, parts);
    if (!count)
        return NULL;
    int64_t rss = snapshot->facts[FACT_RSS_BYTES];
    int64_t rest = rss - parts[0].bytes;
    /* Headers and rounding alone can add as much again to small blocks. */
    if (rest < NOTABLE_BYTES || rest <= parts[0].bytes)
        return NULL;
    sort(parts + 1, count - 1, sizeof *parts, largest_first);
    const char *text = rss > 0 ? "the heap does not explain the growth of RSS"
                               : "RSS has not followed the heap down";
    const char *separator = ":";
    for (size_t i = 1; i < count; i++) {
        if (parts[i].bytes < rest / NOTABLE_PARTS_OF_GROWTH)
            continue;
        text = arena_printf(home, "%s%s %s %s", text, separator, parts[i].name,
                            text_bytes(parts[i].bytes, true).text);
        if (parts[i].fact == FACT_SLACK_BYTES)
            text = arena_printf(home, "%s (freed, but still resident)", text);
        separator = ",";
    }
    return text;
}

const char *memory_remedy(struct arena *home, const struct sheet *sheet) {
    const struct snapshot *snapshot = sheet->snapshot;
    int64_t idle = snapshot->facts[FACT_FREE_RESIDENT_BYTES];
    if (!snapshot_knows(snapshot, FACT_FREE_RESIDENT_BYTES) || idle < NOTABLE_IDLE_BYTES ||
        idle < snapshot->facts[FACT_RSS_BYTES] / NOTABLE_PARTS_OF_RSS)
        return NULL;
    const struct heap_adviser *adviser = heaps_adviser_for(snapshot);
    if (!adviser)
        return NULL;
    return arena_printf(home, "%s%s is free but resident, %s", text_bytes(idle, false).text,
                        sheet->difference ? " more" : "", adviser->cure(home, snapshot));
}

const char *memory_of_malloc(struct arena *home, const struct snapshot *snapshot) {
    const struct heap_adviser *adviser = heaps_adviser_for(snapshot);
    return adviser ? adviser->sum_up(home, snapshot) : NULL;
}
