/* A k-way merge. The readers that have records wait in a binary heap, by the stamp of their next
 * record. The top one is applied until its stamp passes the runner-up's, so a thread that works
 * alone costs one pass through its ring and no heap operation.
 *
 * Invariant: when a record is applied, every published record with an earlier stamp has been. */
#include "collector/ingest/merge.h"
#include "protocol/order.h"

#include <assert.h>
#include <sys/param.h>

static uint64_t read_clock(const struct merge *merge, uint32_t *turn) {
    return order_now(merge->process->block, merge->process->program.flags & LAUNCH_CPU_CLOCK, turn);
}

static void map_new_rings(struct merge *merge) {
    struct process *process = merge->process;
    uint32_t count = process->block->ring_count;
    if (count > RING_LIMIT || count < merge->readers.count)
        process_note_corruption(process, "an impossible number of rings");
    while (!process->corruption && merge->readers.count < count) {
        uint32_t unit = process->block->ring_units[merge->readers.count];
        struct ring *ring = NULL;
        if (unit > POOL_FIRST_PROCESS_UNIT)
            ring = pool_map(&process->program.pool, unit, sizeof *ring);
        if (ring)
            VEC_PUSH(merge->readers, ring_reader_new(process, merge->model, ring, unit,
                                                     ring_words(merge->readers.count)));
        else
            process_note_corruption(process, "a ring that cannot be mapped");
    }
}

/* Returns how full it is, as the words that a large ring would then hold. */
static uint64_t find_end(struct ring_reader *reader) {
    uint64_t end = ring_written(reader->ring);
    if (end - reader->position > reader->mask + 1U)
        process_note_corruption(reader->process, "an impossible ring position");
    else
        reader->end = end;
    return (reader->end - reader->position) * (RING_WORDS / (reader->mask + 1U));
}

/* Reads the clock, and then how far each ring is. The holder of the turn comes first: its events
 * have no stamps to hold them back for a later sweep, so all that they depend on must be in what is
 * read after them. That includes rings which are new by then. */
static uint64_t find_horizon_and_ends(struct merge *merge) {
    uint32_t turn;
    merge->horizon = read_clock(merge, &turn);
    map_new_rings(merge);
    size_t holder = SIZE_MAX;
    uint64_t most = 0;
    if (turn - TURN_FIRST_RING < merge->readers.count) {
        holder = turn - TURN_FIRST_RING;
        most = find_end(merge->readers.items[holder]);
    }
    map_new_rings(merge);
    for (size_t i = 0; i < merge->readers.count; i++) {
        if (i == holder)
            continue;
        uint64_t words = find_end(merge->readers.items[i]);
        most = MAX(most, words);
    }
    return most;
}

static int latest_first(const void *left, const void *right) {
    return ORDER(((const struct posted_signal *)right)->stamp,
                 ((const struct posted_signal *)left)->stamp);
}

static void collect_signals(struct merge *merge) {
    struct process_block *block = merge->process->block;
    uint32_t count = block->signal_count;
    if (count == merge->signals_seen)
        return;
    merge->signals_seen = count;
    for (size_t slot = 0; slot < SIGNAL_SLOTS; slot++) {
        if (!block->signal_stamps[slot])
            continue;
        uint64_t stamp = atomic_exchange(&block->signal_stamps[slot], 0);
        uint32_t turn;
        uint64_t now = read_clock(merge, &turn);
        int sender = atomic_exchange(&block->senders[slot], 0);
        VEC_PUSH(merge->signals, (struct posted_signal){MIN(stamp, now), sender});
    }
    VEC_SORT(merge->signals, latest_first);
}

uint64_t merge_begin_sweep(struct merge *merge) {
    uint64_t most = find_horizon_and_ends(merge);
    collect_signals(merge);
    merge->takes_signals = true;
    return most;
}

void merge_begin_sweep_until(struct merge *merge, const _Atomic uint64_t *positions,
                             uint32_t count) {
    find_horizon_and_ends(merge);
    merge->takes_signals = false;
    for (size_t i = 0; i < merge->readers.count; i++) {
        struct ring_reader *reader = merge->readers.items[i];
        uint64_t limit = i < count ? positions[i] : 0;
        if (limit < reader->position)
            reader->end = reader->position;
        else if (limit < reader->end)
            reader->end = limit;
    }
}

static void sift_down(struct ring_reader **waiting, size_t count, size_t at) {
    struct ring_reader *sinking = waiting[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && waiting[child + 1]->stamp < waiting[child]->stamp;
        if (waiting[child]->stamp >= sinking->stamp)
            break;
        waiting[at] = waiting[child];
    }
    waiting[at] = sinking;
}

/* Applies the records stamped before `horizon`. True if it stopped at a notice instead. */
static bool apply_before(struct merge *merge, uint64_t horizon, struct notice *notice) {
    enum { SWITCHES_PER_BEAT = 65536 };
    VEC_RESERVE(merge->waiting, merge->readers.count + 1);
    struct ring_reader **waiting = merge->waiting.items;
    size_t count = 0;
    VEC_EACH (reader, merge->readers)
        if ((*reader)->position < (*reader)->end)
            waiting[count++] = *reader;
    for (size_t at = count / 2; at--;)
        sift_down(waiting, count, at);

    for (uint32_t switches = 1; count && waiting[0]->stamp < horizon && !merge->process->corruption;
         switches++) {
        uint64_t before = horizon;
        for (size_t child = 1; child <= 2 && child < count; child++)
            if (waiting[child]->stamp < before)
                before = waiting[child]->stamp + 1;
        assert(waiting[0]->stamp < before);
        if (ring_reader_apply(waiting[0], before, notice))
            return true;
        if (waiting[0]->position == waiting[0]->end)
            waiting[0] = waiting[--count];
        sift_down(waiting, count, 0);
        if (switches % SWITCHES_PER_BEAT == 0)
            process_beat(merge->process);
    }
    return false;
}

bool merge_next(struct merge *merge, struct notice *notice) {
    const struct posted_signal *signal = NULL;
    if (merge->takes_signals && merge->signals.count)
        signal = &merge->signals.items[merge->signals.count - 1];
    if (!signal || signal->stamp >= merge->horizon)
        return apply_before(merge, merge->horizon, notice);
    if (!apply_before(merge, signal->stamp, notice)) {
        *notice = (struct notice){.kind = NOTICE_SIGNAL, .sender = signal->sender};
        merge->signals.count--;
    }
    return true;
}

void merge_end_sweep(struct merge *merge) {
    enum { CLOCK_SLACK = 1 << 28 };
    uint32_t turn;
    uint64_t now = read_clock(merge, &turn);
    VEC_EACH (each, merge->readers) {
        struct ring_reader *reader = *each;
        /* Relaxed: we are reading back our own store. */
        if (atomic_load_explicit(&reader->ring->drained, memory_order_relaxed) != reader->position)
            ring_release(reader->ring, reader->position);
        if (reader->stamp > now + CLOCK_SLACK) /* it would hold its ring back for ever */
            process_note_corruption(merge->process, "a stamp from the future");
    }
    if (merge->process->corruption) /* again, as the program may have overwritten it */
        process_note_corruption(merge->process, merge->process->corruption);
}

bool merge_has_more(const struct merge *merge) {
    if (merge->process->corruption)
        return false;
    VEC_EACH (reader, merge->readers)
        if (ring_written((*reader)->ring) != (*reader)->position)
            return true;
    return merge->signals.count || merge->process->block->ring_count != merge->readers.count;
}

void merge_release(struct merge *merge) {
    VEC_EACH (reader, merge->readers) {
        pool_unmap(&merge->process->program.pool, (*reader)->ring, sizeof(struct ring));
        ring_reader_free(*reader);
    }
    VEC_FREE(merge->readers);
    VEC_FREE(merge->waiting);
    VEC_FREE(merge->signals);
}

void merge_recycle_rings(struct merge *merge) {
    VEC_EACH (reader, merge->readers)
        pool_recycle(&merge->process->program.pool, (*reader)->unit, (*reader)->ring,
                     sizeof(struct ring));
}
