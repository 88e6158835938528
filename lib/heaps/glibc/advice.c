#include "heaps/glibc/advice.h"

#include "base/text.h"

#include <sys/param.h>

static bool applies(const struct snapshot *snapshot) {
    return snapshot_knows(snapshot, FACT_TRIMMABLE_BYTES);
}

static const char *arenas_text(struct arena *home, const struct snapshot *snapshot) {
    int64_t count = snapshot->facts[FACT_ARENAS];
    return arena_printf(home, "%s arena%s", text_count(count, false).text, text_plural(count));
}

static const char *sum_up(struct arena *home, const struct snapshot *snapshot) {
    const int64_t *facts = snapshot->facts;
    int64_t free_bytes = facts[FACT_FREE_RESIDENT_BYTES];
    if (snapshot_knows(snapshot, FACT_FREE_BYTES))
        free_bytes = facts[FACT_FREE_BYTES];
    return arena_printf(home, "malloc has %s in use and %s free, in %s; a trim would give back %s",
                        text_bytes(snapshot->totals[LIVE_BYTES], false).text,
                        text_bytes(free_bytes, false).text, arenas_text(home, snapshot),
                        text_bytes(facts[FACT_TRIMMABLE_BYTES], false).text);
}

static const char *cure(struct arena *home, const struct snapshot *snapshot) {
    const int64_t *facts = snapshot->facts;
    const char *arenas = arenas_text(home, snapshot);
    int64_t idle = facts[FACT_FREE_RESIDENT_BYTES];
    int64_t trimmable = MAX(facts[FACT_TRIMMABLE_BYTES], 0);
    struct short_text back = text_bytes(MIN(trimmable, idle), false);
    if (trimmable >= idle / 2)
        return arena_printf(home, "in %s: call malloc_trim(0), which would give back %s", arenas,
                            back.text);
    /* With one arena, the threads would have reused each other's free memory. */
    if (facts[FACT_ARENAS] > 1 && facts[FACT_FREE_IN_ONE_ARENA_BYTES] <= idle / 2)
        return arena_printf(home,
                            "in %s: run it with MALLOC_ARENA_MAX=1 or 2, so that its threads reuse "
                            "that; a trim would give back only %s",
                            arenas, back.text);
    return arena_printf(home,
                        "in %s: keep the long-lived blocks that pin it apart from the short-lived, "
                        "as in a pool; a trim would give back only %s",
                        arenas, back.text);
}

const struct heap_adviser glibc_adviser = {.applies = applies, .sum_up = sum_up, .cure = cure};
