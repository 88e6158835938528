/* Each resident byte for blocks that is in no live block is of one of three kinds:
 *
 *     unreturned    outside slabs, or in an empty one that no thread keeps
 *     cached        in a block that a thread keeps for reuse, or in a slab that only those keep
 *     pinned        in a slab that has a live block */
#include "heaps/slabs/slack.h"

#include "base/text.h"
#include "heaps/slabs/slabs.h"

#include <sys/param.h>
#include <unistd.h>

enum { BATCH_PAGES = 512, SIZE_LIMIT = 256, NOTABLE_PARTS = 4 };

struct slack {
    int64_t unreturned, cached, pinned;
    struct pinned_size {
        int64_t block_bytes, bytes;
    } sizes[SIZE_LIMIT];
};

/* Sets the bytes of each slab whose pages have those flags, and returns those outside slabs. */
static int64_t count_resident(const struct slab_heap *heap, const struct remote *remote,
                              uint64_t flags, int64_t *by_slab) {
    uint64_t page = (uint64_t)getpagesize();
    int64_t outside = 0;
    size_t slab = 0;
    VEC_EACH (range, heap->data) {
        for (uint64_t at = range->start; at < range->end;) {
            uint64_t entries[BATCH_PAGES];
            size_t count = MIN((range->end - at) / page, BATCH_PAGES);
            if (!remote_read_pagemap(remote, at, entries, count))
                break;
            for (size_t i = 0; i < count; i++, at += page) {
                while (slab < heap->slabs.count && heap->slabs.items[slab].pages.end <= at)
                    slab++;
                if ((entries[i] & flags) != flags)
                    continue;
                if (slab < heap->slabs.count && heap->slabs.items[slab].pages.start <= at)
                    by_slab[slab] += (int64_t)page;
                else
                    outside += (int64_t)page;
            }
        }
    }
    return outside;
}

static void add_pinned(struct slack *slack, int64_t block_bytes, int64_t bytes) {
    slack->pinned += bytes;
    for (struct pinned_size *size = slack->sizes; size < slack->sizes + SIZE_LIMIT; size++) {
        if (!size->block_bytes || size->block_bytes == block_bytes) {
            *size = (struct pinned_size){block_bytes, size->bytes + bytes};
            return;
        }
    }
}

static void add_slab(struct slack *slack, const struct slab_heap *heap, const struct slab *slab,
                     int64_t resident) {
    uint32_t live_count = slabs_count_live(heap, slab);
    int64_t block_bytes = (int64_t)slab->block_bytes;
    int64_t idle = resident - live_count * block_bytes;
    if (!live_count && (slab->cached_count || heap->threads_keep_empty_slabs)) {
        slack->cached += idle;
    } else if (!live_count) {
        slack->unreturned += idle;
    } else if (idle > 0 && slab->capacity > 1) {
        int64_t cached = MIN(slab->cached_count * block_bytes, idle);
        slack->cached += cached;
        if (idle > cached)
            add_pinned(slack, block_bytes, idle - cached);
    }
}

static struct slack measure(const struct slab_heap *heap, const struct remote *remote,
                            uint64_t flags) {
    int64_t *resident = must_calloc(heap->slabs.count + 1, sizeof *resident);
    struct slack slack = {.unreturned = count_resident(heap, remote, flags, resident)};
    VEC_EACH (slab, heap->slabs)
        add_slab(&slack, heap, slab, resident[slab - heap->slabs.items]);
    free(resident);
    return slack;
}

void slack_describe(const struct opened_heap *opened, const struct remote *remote,
                    struct snapshot *snapshot) {
    const struct slab_heap *heap = (const struct slab_heap *)opened;
    struct slack slack = measure(heap, remote, PAGE_PRESENT);
    /* A page that was only read, as by gcore, passes for a shared one, but is in no RSS. */
    if (!remote->dump &&
        slack.unreturned + slack.cached + slack.pinned > snapshot->facts[FACT_SLACK_BYTES])
        slack = measure(heap, remote, PAGE_PRESENT | PAGE_EXCLUSIVE);
    struct pinned_size worst = {0};
    for (size_t i = 0; i < SIZE_LIMIT; i++)
        if (slack.sizes[i].bytes > worst.bytes)
            worst = slack.sizes[i];
    snapshot_set(snapshot, FACT_TRIMMABLE_BYTES, slack.unreturned);
    snapshot_set(snapshot, FACT_CACHED_BYTES, slack.cached);
    snapshot_set(snapshot, FACT_FREE_IN_SLABS_BYTES, slack.pinned);
    snapshot_set(snapshot, FACT_FREE_RESIDENT_BYTES,
                 slack.unreturned + slack.cached + slack.pinned);
    snapshot_set(snapshot, FACT_PINNING_SIZE, worst.block_bytes);
    snapshot_set(snapshot, FACT_FREE_OF_THAT_SIZE_BYTES, worst.bytes);
}

const char *slack_sum_up(struct arena *home, const struct snapshot *snapshot) {
    const int64_t *facts = snapshot->facts;
    return arena_printf(home,
                        "%s keeps %s free: %s not yet returned, %s in partly used slabs, %s in "
                        "threads' caches",
                        snapshot->texts[TEXT_ALLOCATOR],
                        text_bytes(facts[FACT_FREE_RESIDENT_BYTES], false).text,
                        text_bytes(facts[FACT_TRIMMABLE_BYTES], false).text,
                        text_bytes(facts[FACT_FREE_IN_SLABS_BYTES], false).text,
                        text_bytes(facts[FACT_CACHED_BYTES], false).text);
}

static const char *pinned_text(struct arena *home, const int64_t *facts) {
    const char *size = "";
    if (facts[FACT_PINNING_SIZE] > 0) /* a difference lacks it */
        size = arena_printf(home, " (%s in those for blocks of %s)",
                            text_bytes(facts[FACT_FREE_OF_THAT_SIZE_BYTES], false).text,
                            text_bytes(facts[FACT_PINNING_SIZE], false).text);
    return arena_printf(home,
                        "in partly used slabs%s: no setting gives that back; keep the long-lived "
                        "blocks that pin them apart from the short-lived, or copy them",
                        size);
}

static const char *advise(struct arena *home, const char *cause, const char *setting,
                          int64_t bytes) {
    return arena_printf(home, "%s: run it with %s, which would give back %s", cause, setting,
                        text_bytes(bytes, false).text);
}

const char *slack_cure(struct arena *home, const struct snapshot *snapshot,
                       struct slack_cures cures) {
    const int64_t *facts = snapshot->facts;
    int64_t unreturned = facts[FACT_TRIMMABLE_BYTES], cached = facts[FACT_CACHED_BYTES];
    int64_t pinned = facts[FACT_FREE_IN_SLABS_BYTES];
    if (unreturned >= MAX(cached, pinned))
        return advise(home, "mostly not yet returned", cures.for_unreturned, unreturned);
    if (cached >= pinned && cures.for_cached)
        return advise(home, "mostly in threads' caches", cures.for_cached, cached);
    if (cached >= pinned && !snapshot->texts[TEXT_RUNTIME]) /* whose threads are not the user's */
        return arena_printf(home,
                            "mostly in threads' caches: have each thread call %s before it waits "
                            "for work, which would give back %s",
                            cures.before_idle, text_bytes(cached, false).text);
    const char *cause = "in threads' caches, which no setting empties";
    if (pinned > cached)
        cause = pinned_text(home, facts);
    if (unreturned * NOTABLE_PARTS < facts[FACT_FREE_RESIDENT_BYTES])
        return arena_printf(home, "mostly %s", cause);
    return advise(home, arena_printf(home, "mostly %s. Much is just not yet returned", cause),
                  cures.for_unreturned, unreturned);
}
