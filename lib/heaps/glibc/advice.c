#include "heaps/glibc/advice.h"

#include "base/text.h"
#include "snapshot/runtime_heaps.h"

#include <sys/param.h>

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

static const char *how_to_trim(const struct snapshot *snapshot) {
    const char *runtime = snapshot->texts[TEXT_RUNTIME];
    if (text_same(runtime, "Java"))
        return "run `jcmd PID System.trim_native_heap`";
    if (runtime_heaps_needs_extension(runtime))
        return "have a native extension call malloc_trim(0)";
    return "call malloc_trim(0)";
}

static const char *cure(struct arena *home, const struct snapshot *snapshot) {
    const int64_t *facts = snapshot->facts;
    const char *arenas = arenas_text(home, snapshot);
    int64_t idle = facts[FACT_FREE_RESIDENT_BYTES];
    int64_t trimmable = MAX(facts[FACT_TRIMMABLE_BYTES], 0);
    struct short_text back = text_bytes(MIN(trimmable, idle), false);
    if (trimmable >= idle / 2)
        return arena_printf(home, "in %s: %s, which would give back %s", arenas,
                            how_to_trim(snapshot), back.text);
    /* One arena serves all only if the threads needed their memory at different times, which only a
     * recorded peak can show. */
    int64_t never_needed = snapshot->totals[LIVE_BYTES] + idle - facts[FACT_PEAK_BYTES];
    if (snapshot_knows(snapshot, FACT_PEAK_BYTES) && never_needed >= idle / 2 &&
        facts[FACT_ARENAS] > 1 && facts[FACT_FREE_IN_ONE_ARENA_BYTES] <= idle / 2)
        return arena_printf(home,
                            "in %s: run it with MALLOC_ARENA_MAX=1, so that its threads reuse "
                            "that, which would give back %s",
                            arenas, text_bytes(MIN(never_needed, idle), false).text);
    return arena_printf(home,
                        "in %s: keep the long-lived blocks that pin it apart from the short-lived, "
                        "as in a pool; a trim would give back %s",
                        arenas, back.text);
}

const struct heap_adviser glibc_adviser = {.sum_up = sum_up, .cure = cure};
