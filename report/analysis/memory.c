#include "report/analysis/memory.h"

#include "base/text.h"

enum { NOTABLE_BYTES = 1 << 20 };

size_t memory_parts(const struct snapshot *snapshot, struct memory_part parts[MEMORY_PARTS]) {
    const char *const names[MEMORY_PARTS] = {
        "live heap",
        "allocator slack",
        "direct mappings",
        "files",
        "stacks",
        "tracer",
        snapshot_knows(snapshot, FACT_SLACK_BYTES) ? "other" : "unrecorded blocks and other"};
    size_t count = 0;
    for (size_t i = 0; i < MEMORY_PARTS && snapshot_knows(snapshot, FACT_OTHER_BYTES); i++)
        if (snapshot_knows(snapshot, FACT_HEAP_RESIDENT_BYTES + i))
            parts[count++] = (struct memory_part){FACT_HEAP_RESIDENT_BYTES + i, names[i],
                                                  snapshot->facts[FACT_HEAP_RESIDENT_BYTES + i]};
    return count;
}

static int largest_first(const void *left, const void *right) {
    const struct memory_part *a = left, *b = right;
    return llabs(a->bytes) != llabs(b->bytes) ? ORDER(llabs(b->bytes), llabs(a->bytes))
                                              : strcmp(a->name, b->name);
}

const char *memory_sum(struct arena *home, const struct snapshot *snapshot) {
    struct memory_part parts[MEMORY_PARTS];
    size_t count = memory_parts(snapshot, parts);
    if (!count)
        return NULL;
    sort(parts, count, sizeof *parts, largest_first);
    bool sign = snapshot->is_difference;
    const char *text =
        arena_printf(home, "RSS %s", text_bytes(snapshot->facts[FACT_RSS_BYTES], sign).text);
    /* Pages of a block that were never touched are live, but not resident. */
    bool heap_differs = strcmp(text_bytes(snapshot->facts[FACT_HEAP_RESIDENT_BYTES], sign).text,
                               text_bytes(snapshot->totals[LIVE_BYTES], sign).text) != 0;
    for (size_t i = 0; i < count && parts[i].bytes; i++)
        text = arena_printf(home, "%s%s %s%s %s", text, i ? "," : ":",
                            heap_differs && parts[i].fact == FACT_HEAP_RESIDENT_BYTES ? "resident "
                                                                                      : "",
                            parts[i].name, text_bytes(parts[i].bytes, sign).text);
    return arena_printf(home, "%s; virtual %s", text,
                        text_bytes(snapshot->facts[FACT_VIRTUAL_BYTES], sign).text);
}

const char *memory_verdict(struct arena *home, const struct snapshot *snapshot) {
    struct memory_part parts[MEMORY_PARTS];
    size_t count = snapshot->is_difference ? memory_parts(snapshot, parts) : 0;
    int64_t rss = snapshot->facts[FACT_RSS_BYTES], rest = count ? rss - parts[0].bytes : 0;
    /* Headers and rounding alone can add as much again to small blocks. */
    if (rest < NOTABLE_BYTES || rest <= parts[0].bytes)
        return NULL;
    sort(parts + 1, count - 1, sizeof *parts, largest_first);
    const char *text = rss > 0 ? "the heap does not explain the growth of RSS"
                               : "RSS has not followed the heap down";
    for (size_t i = 1, named = 0; i < count; i++)
        if (parts[i].bytes >= rest / 10)
            text = arena_printf(home, "%s%s %s %s%s", text, named++ ? "," : ":", parts[i].name,
                                text_bytes(parts[i].bytes, true).text,
                                parts[i].fact != FACT_SLACK_BYTES ? ""
                                                                  : " (freed, but still resident)");
    return text;
}
