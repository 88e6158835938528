#include "report/analysis/memory.h"

#include "base/text.h"
#include "heaps/heaps.h"

#include <sys/param.h>

enum {
    NOTABLE_BYTES = 1 << 20,      /* of growth outside the heap */
    NOTABLE_PARTS_OF_GROWTH = 10, /* a cause is named from one part in this many of the largest */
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

static const char *with_count(struct arena *home, int64_t count, const char *one,
                              const char *many) {
    if (count <= 0)
        return "";
    return arena_printf(home, " (%s more %s)", text_count(count, false).text,
                        count == 1 ? one : many);
}

static const char *kind_text(struct arena *home, const struct balance *change,
                             enum memory_kind kind) {
    const char *name = "files";
    const char *remark = "";
    int64_t bytes = change->by_kind[kind];
    switch (kind) {
    case MEMORY_HEAP:
        name = "pages of older blocks";
        bytes -= MAX(change->live_bytes, 0);
        break;
    case MEMORY_SLACK:
        name = "unrecorded blocks and slack";
        if (change->is_of_family || balance_knows(change, FACT_SLACK_BYTES)) {
            name = "allocator slack";
            remark = " (freed, but still resident)";
        }
        break;
    case MEMORY_MAPPINGS:
        name = "direct mappings";
        if (change->facts[FACT_RUNTIME_HEAP_BYTES] > 0)
            remark = arena_printf(home, " (the runtime's own heap %s)",
                                  text_bytes(change->facts[FACT_RUNTIME_HEAP_BYTES], true).text);
        break;
    case MEMORY_STACKS:
        name = "stacks";
        remark = with_count(home, change->facts[FACT_THREADS], "thread", "threads");
        break;
    case MEMORY_LIBRARIES:
        name = "libraries";
        remark = with_count(home, change->facts[FACT_LIBRARIES], "library", "libraries");
        break;
    case MEMORY_SHARED:
        name = "shared memory";
        break;
    case MEMORY_OPEN_FILES:
        name = "shared memory that is in no RSS";
        remark = with_count(home, change->open_files, "open memfd or deleted file",
                            "open memfds or deleted files");
        break;
    default:
        break;
    }
    return arena_printf(home, "%s %s%s", name, text_bytes(bytes, true).text, remark);
}

struct cause {
    const char *text;
    int64_t bytes;
};

static int largest_cause_first(const void *left, const void *right) {
    const struct cause *a = left, *b = right;
    if (a->bytes != b->bytes)
        return ORDER(b->bytes, a->bytes);
    return strcmp(a->text, b->text);
}

static const char *add_causes(struct arena *home, const char *text, const struct balance *change) {
    struct cause causes[MEMORY_KINDS + 3];
    size_t count = 0;
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        causes[count++] = (struct cause){kind_text(home, change, kind), change->by_kind[kind]};
    causes[MEMORY_HEAP].bytes -= MAX(change->live_bytes, 0);
    int64_t tracers = change->facts[FACT_TRACER_BYTES];
    causes[count++] = (struct cause){
        arena_printf(home, "the tracer's own %s", text_bytes(tracers, true).text), tracers};
    int64_t swapped = change->facts[FACT_SWAP_BYTES];
    causes[count++] =
        (struct cause){arena_printf(home, "swap %s", text_bytes(swapped, true).text), swapped};
    causes[count++] = (struct cause){arena_printf(home, "%scopies of pages inherited at a fork %s",
                                                  change->is_of_family ? "among these, " : "",
                                                  text_bytes(change->copied_bytes, true).text),
                                     change->copied_bytes};
    sort(causes, count - change->is_of_family, sizeof *causes, largest_cause_first);
    const char *separator = ":";
    for (size_t i = 0; i < count; i++) {
        if (causes[i].bytes <= causes[0].bytes / NOTABLE_PARTS_OF_GROWTH)
            continue;
        text = arena_printf(home, "%s%s %s", text, separator, causes[i].text);
        separator = ",";
    }
    return text;
}

const char *memory_verdict(struct arena *home, const struct balance *change) {
    if (!change->is_known)
        return NULL;
    int64_t heap = change->by_kind[MEMORY_HEAP];
    int64_t rest = balance_outside_heap(change) + change->by_kind[MEMORY_SLACK];
    int64_t swapped = change->facts[FACT_SWAP_BYTES];
    /* Headers and rounding alone can add as much again to small blocks. */
    bool is_of_slack = rest >= NOTABLE_BYTES && rest > heap;
    bool is_of_swap = swapped >= NOTABLE_BYTES &&
                      swapped + heap + rest > 2 * MAX(change->live_bytes, 0) + NOTABLE_BYTES;
    if (!balance_unexplained(change) && !is_of_slack && !is_of_swap)
        return NULL;
    const char *text = "the heap does not explain the growth of memory";
    if (heap < -NOTABLE_BYTES && heap + rest <= 0 && !is_of_swap && !change->is_of_family)
        text = "RSS has not followed the heap down";
    else if (change->facts[FACT_RSS_BYTES] >= NOTABLE_BYTES)
        text = "the heap does not explain the growth of RSS";
    return add_causes(home, text, change);
}

const char *memory_of_mapped_file(struct arena *home, const struct sheet *sheet) {
    const struct snapshot *snapshot = sheet->snapshot;
    const struct memory_group *most = NULL;
    VEC_EACH (group, snapshot->groups)
        if (!most || group->claimed_bytes > most->claimed_bytes)
            most = group;
    if (!most || most->claimed_bytes < NOTABLE_BYTES ||
        most->claimed_bytes < snapshot->totals[RESIDENT_BYTES] / NOTABLE_PARTS_OF_GROWTH)
        return NULL;
    return arena_printf(home, "%s of the mappings is %s, which the kernel %s reclaim",
                        text_bytes(most->claimed_bytes, sheet->difference).text, most->name,
                        most->kind == MEMORY_FILES ? "can" : "cannot");
}

const char *memory_of_untouched(struct arena *home, const struct balance *change) {
    int64_t bytes = balance_untouched(change);
    if (!bytes)
        return NULL;
    return arena_printf(home, "%s of the new blocks has not been touched, and takes no memory yet",
                        text_bytes(bytes, false).text);
}

const char *memory_of_closed_files(struct arena *home, const struct balance *change) {
    enum { NOTABLE_FOR_ALL_BYTES = 16 << 20 }; /* other processes write there too */
    int64_t bytes = change->facts[FACT_DEV_SHM_BYTES] - MAX(change->by_kind[MEMORY_SHARED], 0) -
                    MAX(change->by_kind[MEMORY_OPEN_FILES], 0);
    if (bytes < NOTABLE_FOR_ALL_BYTES)
        return NULL;
    return arena_printf(home,
                        "/dev/shm grew by %s meanwhile, in files that are not open or mapped here; "
                        "whoever made them has not unlinked them",
                        text_bytes(bytes, false).text);
}

const char *memory_of_threads(struct arena *home, int64_t unjoined, bool is_change) {
    enum { FEWEST_UNJOINED = 8 }; /* a few may just await their joins */
    if (unjoined < FEWEST_UNJOINED)
        return NULL;
    return arena_printf(home,
                        "%s%s threads ended and were never joined; each keeps its stack until it "
                        "is joined or detached",
                        text_count(unjoined, false).text, is_change ? " more" : "");
}

const char *memory_of_pages(struct arena *home, const struct sheet *sheet) {
    static const struct {
        enum fact fact;
        const char *name;
    } figures[] = {{FACT_SHMEM_BYTES, "mapped shared memory"},
                   {FACT_UNMAPPED_SHMEM_BYTES, "unmapped shared memory"},
                   {FACT_HUGE_PAGE_BYTES, "huge pages"},
                   {FACT_SWAP_BYTES, "swap"}};
    const struct snapshot *snapshot = sheet->snapshot;
    const int64_t *facts = snapshot->facts;
    bool sign = sheet->difference;
    const char *text = "";
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        int64_t bytes = facts[figures[i].fact];
        /* The tracer's rings are shared memory too. */
        int64_t tracers = figures[i].fact == FACT_SHMEM_BYTES ? llabs(facts[FACT_TRACER_BYTES]) : 0;
        if (snapshot_knows(snapshot, figures[i].fact) && llabs(bytes) - tracers >= NOTABLE_BYTES)
            text = arena_printf(home, "%s, %s %s", text, figures[i].name,
                                text_bytes(bytes, sign).text);
    }
    if (snapshot_has(snapshot, COPIED_BYTES) &&
        llabs(snapshot->totals[COPIED_BYTES]) >= NOTABLE_BYTES)
        text = arena_printf(home, "%s, copied since the fork %s", text,
                            text_bytes(snapshot->totals[COPIED_BYTES], sign).text);
    if (!*text)
        return NULL;
    if (!snapshot_knows(snapshot, FACT_PRIVATE_BYTES))
        return text + strlen(", ");
    return arena_printf(home, "private %s, proportional %s%s",
                        text_bytes(facts[FACT_PRIVATE_BYTES], sign).text,
                        text_bytes(facts[FACT_PROPORTIONAL_BYTES], sign).text, text);
}

const char *memory_remedy(struct arena *home, const struct sheet *sheet) {
    const struct snapshot *snapshot = sheet->snapshot;
    int64_t idle = snapshot->facts[FACT_FREE_RESIDENT_BYTES];
    if (!snapshot_knows(snapshot, FACT_FREE_RESIDENT_BYTES) || idle < NOTABLE_IDLE_BYTES ||
        idle < snapshot->facts[FACT_RSS_BYTES] / NOTABLE_PARTS_OF_RSS)
        return NULL;
    const struct heap_adviser *adviser = heaps_adviser_for(snapshot);
    bool is_outgrown = sheet->difference && snapshot->totals[LIVE_BYTES] > idle;
    if (!adviser || is_outgrown)
        return NULL;
    return arena_printf(home, "%s%s is free but resident, %s", text_bytes(idle, false).text,
                        sheet->difference ? " more" : "", adviser->cure(home, snapshot));
}

const char *memory_of_malloc(struct arena *home, const struct snapshot *snapshot) {
    const struct heap_adviser *adviser = heaps_adviser_for(snapshot);
    return adviser ? adviser->sum_up(home, snapshot) : NULL;
}
