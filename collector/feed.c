#include "collector/feed.h"

#include "collector/drain.h"
#include "collector/modules.h"
#include "collector/named_heaps.h"
#include "collector/paths.h"
#include "collector/pauses.h"
#include "collector/process.h"
#include "collector/schedule.h"
#include "protocol/order.h"
#include "snapshot/snapshot.h"

#include <stdio.h>
#include <string.h>

static void forget_stacks(struct feed *feed) {
    feed->stacks.count = 0;
    for (uint32_t id = 0; id < STACK_FIRST_ID; id++)
        VEC_PUSH(feed->stacks, (struct known_stack){.path = id});
}

void feed_init(struct feed *feed, struct ring *ring, uint32_t unit) {
    *feed =
        (struct feed){.ring = ring, .unit = unit, .thread = heap_add_thread(), .thread_serial = 1};
    forget_stacks(feed);
}

static COLD NOINLINE bool reject(const char *what) {
    process_note_corruption(what);
    return false;
}

static INLINE bool allocate(struct feed *feed, uint64_t address, uint64_t size, uint64_t id) {
    if (UNLIKELY(id >= feed->stacks.count || !address ||
                 size >= (uint64_t)(FIGURE_LIMIT - heap.allocated_bytes)))
        return reject("an impossible allocation");
    struct known_stack *stack = &feed->stacks.items[id];
    if (UNLIKELY(stack->thread_serial != feed->thread_serial)) {
        stack->site = heap_site(feed->thread, stack->path);
        stack->thread_serial = feed->thread_serial;
    }
    bool is_freed_next = feed->position < feed->end &&
                         ring_get(feed->ring, feed->position) == record_head(RECORD_FREE, address);
    if (is_freed_next)
        heap_alloc_and_free(address, size, stack->site);
    else
        heap_alloc(address, size, stack->site);
    feed->position += is_freed_next;
    feed->last_allocated = is_freed_next ? 0 : address;
    return true;
}

static INLINE bool allocate_packed(struct feed *feed, uint64_t address, uint64_t size_and_id) {
    return allocate(feed, address, size_and_id >> STACK_ID_BITS,
                    size_and_id % (1U << STACK_ID_BITS));
}

/* Another thread may have freed that block, and allocated another at its address. */
static INLINE bool is_temporary(const struct feed *feed, uint64_t address,
                                const struct block *block) {
    return address == feed->last_allocated && heap.sites.items[block->site].thread == feed->thread;
}

static INLINE void release(struct feed *feed, uint64_t address) {
    struct block block;
    if (LIKELY(heap_detach(address, &block)))
        heap_count_free(address, block, is_temporary(feed, address, &block));
    feed->last_allocated = 0;
}

NOINLINE void feed_abandon(struct feed *feed) {
    if (feed->resizing.address)
        heap_reattach(feed->resizing.address, feed->resizing.block);
    feed->resizing.address = 0;
}

static void begin_resize(struct feed *feed, uint64_t address) {
    if (UNLIKELY(feed->resizing.address))
        feed_abandon(feed);
    if (heap_detach(address, &feed->resizing.block)) {
        feed->resizing.address = address;
        feed->resizing.is_temporary = is_temporary(feed, address, &feed->resizing.block);
    }
}

static bool end_resize(struct feed *feed, uint64_t address, uint64_t size_and_id) {
    if (feed->resizing.address)
        heap_count_free(feed->resizing.address, feed->resizing.block, feed->resizing.is_temporary);
    feed->resizing.address = feed->last_allocated = 0;
    return !address || allocate_packed(feed, address, size_and_id);
}

static bool define_stack(struct feed *feed, uint64_t address, uint64_t caller) {
    uint64_t id = caller & ~FRAME_NO_MODULE;
    if (id >= feed->stacks.count || feed->stacks.count >> STACK_ID_BITS)
        return reject("an impossible stack");
    VEC_PUSH(feed->stacks, (struct known_stack){.path = paths_extend(feed->stacks.items[id].path,
                                                                     address, id == caller)});
    return true;
}

static void change_thread(struct feed *feed, uint32_t tid) {
    feed_abandon(feed);
    heap_end_thread(feed->thread);
    feed->thread_serial++;
    feed->last_allocated = 0;
    struct heap_thread *thread = &heap.threads.items[feed->thread];
    thread->tid = tid;
    thread->was_named = false;
    snprintf(thread->name, sizeof thread->name, "%.15s", process.name);
}

static void name_thread(uint32_t tid, const void *name, bool is_inherited) {
    VEC_EACH (feed, *drain_feeds()) {
        struct heap_thread *thread = &heap.threads.items[(*feed)->thread];
        if (thread->tid == tid && !(is_inherited && thread->was_named)) {
            memcpy(thread->name, name, sizeof thread->name - 1);
            thread->was_named = !is_inherited;
        }
    }
}

static bool map(const struct feed *feed, uint64_t address, uint64_t bytes, uint64_t id) {
    if (id >= feed->stacks.count || bytes > RECORD_VALUE_MASK)
        return reject("an impossible mapping");
    mappings_add(
        (struct piece){address, address + bytes, heap_stack_at(feed->stacks.items[id].path, 0)});
    return true;
}

union record {
    uint64_t words[RECORD_MAX_WORDS];
    struct module_record module;
};

static NOINLINE bool apply_rare(struct feed *feed, uint64_t head) {
    unsigned count = record_words(record_kind(head));
    if (!count || count > feed->end - feed->position)
        return reject("an unknown record");
    union record record = {.words = {head}};
    for (unsigned i = 1; i < count; i++)
        record.words[i] = ring_get(feed->ring, feed->position + i);
    feed->position += count;
    uint64_t value = record_value(head), *words = record.words;
    switch (record_kind(head)) {
    case RECORD_REALLOC_FAILED:
        feed_abandon(feed);
        return true;
    case RECORD_FRAME:
        return define_stack(feed, value, words[1]);
    case RECORD_FORGET_STACKS:
        forget_stacks(feed);
        return true;
    case RECORD_THREAD:
        change_thread(feed, (uint32_t)value);
        return true;
    case RECORD_THREAD_NAME:
        name_thread((uint32_t)value, words + 1, value & NAME_IS_INHERITED);
        return true;
    case RECORD_MAP:
        return map(feed, value, words[1], words[2]);
    case RECORD_UNMAP:
        feed->unmapped.count = 0;
        mappings_remove(value, value + words[1], &feed->unmapped);
        return true;
    case RECORD_UNMAP_FAILED:
        VEC_EACH (piece, feed->unmapped)
            mappings_add(*piece);
        feed->unmapped.count = 0;
        return true;
    case RECORD_MODULE:
        modules_load(&record.module);
        ring_answer(feed->ring, 0);
        return true;
    case RECORD_EXIT:
        feed->exit_stack = words[1];
        schedule_exit_call(feed, (int)(value & 0xff));
        return true;
    case RECORD_DETACH:
        if (value != DETACH_PROOF)
            return reject("an impossible detach");
        schedule_detach(feed);
        return true;
    case RECORD_SNAPSHOT:
        ((char *)(words + 1))[LABEL_BYTES - 1] = 0;
        schedule_request((const char *)(words + 1), -1, feed->ring);
        return true;
    case RECORD_PAUSE:
        pauses_set(value);
        ring_answer(feed->ring, 0);
        return true;
    case RECORD_LIVE_BYTES:
        ring_answer(feed->ring, heap.live_bytes);
        return true;
    case RECORD_HEAP_ALLOC:
        if (!words[3] || words[2] >= feed->stacks.count)
            return allocate(feed, value, words[1], words[2]);
        named_heaps_alloc(words + 3, value, words[1], feed->stacks.items[words[2]].path);
        return true;
    case RECORD_HEAP_FREE:
        named_heaps_free(words + 1, value);
        return true;
    default:
        return reject("an unknown record");
    }
}

/* Flattened, so that link-time optimisation makes one loop of the heap model and the table. */
__attribute__((flatten)) enum feed_stop feed_apply(struct feed *feed, uint64_t before,
                                                   uint32_t *child_unit) {
    const struct ring *ring = feed->ring;
    heap.current_thread = feed->thread;
    for (bool ok = true; LIKELY(ok && feed->position < feed->end);) {
        uint64_t head = ring_get(ring, feed->position), value = record_value(head);
        unsigned kind = record_kind(head);
        if (kind == RECORD_FREE) {
            feed->position++;
            release(feed, value);
        } else if (kind == RECORD_ALLOC && LIKELY(feed->position + 1 < feed->end)) {
            feed->position += 2;
            ok = allocate_packed(feed, value, ring_get(ring, feed->position - 1));
        } else if (kind == RECORD_STAMP) {
            feed->position++;
            feed->stamp = order_widen(value, before);
            if (feed->stamp >= before)
                return FEED_AT_LATER_STAMP;
        } else if (kind == RECORD_REALLOC_BEGIN) {
            feed->position++;
            begin_resize(feed, value);
        } else if (kind == RECORD_REALLOC_END && LIKELY(feed->position + 1 < feed->end)) {
            feed->position += 2;
            ok = end_resize(feed, value, ring_get(ring, feed->position - 1));
        } else if (kind == RECORD_FORK) {
            feed->position++;
            *child_unit = (uint32_t)value;
            return FEED_AT_FORK;
        } else {
            ok = apply_rare(feed, head);
        }
    }
    return FEED_AT_END;
}
