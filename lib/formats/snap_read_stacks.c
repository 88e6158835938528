/* Reads the parts of a .snap file that hold the stacks and what was recorded of each. */
#include "formats/snap_parts.h"

#include "base/text.h"
#include "snapshot/memory_groups.h"

#include <math.h>

static void read_modules(struct snap_reader *reader) {
    struct cursor *in = &reader->in;
    VEC_PUSH(reader->module_ids, 0);
    for (size_t left = cursor_count(in); left && !in->failed; left--) {
        struct module module = {.path = text_or(take_shared_text(reader), "???")};
        module.build_id = take_shared_text(reader);
        module.bias = cursor_varint(in);
        VEC_PUSH(reader->module_ids, snapshot_add_module(reader->snapshot, module));
    }
}

static struct frame take_frame(struct snap_reader *reader) {
    struct cursor *in = &reader->in;
    struct frame frame = {.flags = (uint32_t)cursor_varint(in)};
    frame.language = (uint8_t)(frame.flags >> SNAP_LANGUAGE_SHIFT);
    frame.author = frame.flags >> SNAP_AUTHOR_SHIFT & 3;
    frame.module = reader->module_ids.items[cursor_below(in, reader->module_ids.count)];
    frame.address = cursor_varint(in);
    if (frame.flags & FRAME_HAS_OFFSET) {
        frame.offset = frame.address;
        if (frame.module)
            frame.address += frame_module(reader->snapshot, &frame)->bias;
        else
            cursor_fail(in);
    }
    frame.function = take_shared_text(reader);
    frame.file = take_shared_text(reader);
    frame.line = (uint32_t)cursor_below(in, 1ULL << 32);
    if (frame.flags & FRAME_MARKS && !frame.function)
        cursor_fail(in);
    return frame;
}

void snap_read_frames(struct snap_reader *reader) {
    struct cursor *in = &reader->in;
    reader->frames_checksum = snap_checksum(in->at, (size_t)(in->end - in->at));
    read_modules(reader);
    for (size_t left = cursor_count(in); left && !in->failed; left--)
        VEC_PUSH(reader->frame_ids, snapshot_add_frame(reader->snapshot, take_frame(reader)));
}

/* Shared tails let a small file describe very many frames, so they are counted first. */
static bool frames_are_within_limit(struct cursor in) {
    uint64_t total = 0;
    for (size_t left = cursor_count(&in); left && !in.failed && total <= SNAPSHOT_FRAME_LIMIT;
         left--) {
        total += cursor_below(&in, STACK_DEPTH_LIMIT) + sizeof(struct stack) / sizeof(uint32_t);
        for (size_t own = cursor_count(&in); own; own--, total++)
            cursor_varint(&in);
    }
    return total <= SNAPSHOT_FRAME_LIMIT;
}

void snap_read_stacks(struct snap_reader *reader) {
    struct cursor *in = &reader->in;
    struct snapshot *snapshot = reader->snapshot;
    if (!frames_are_within_limit(*in)) {
        reader->problem = "its stacks unpack to more than the limit of 2 GiB";
        cursor_fail(in);
    }
    struct stack previous = {0};
    size_t count = cursor_count(in);
    VEC_RESERVE(snapshot->stacks, count);
    for (size_t left = count; left && !in->failed; left--) {
        size_t shared = cursor_below(in, previous.depth + 1);
        size_t own = cursor_below(in, STACK_DEPTH_LIMIT - shared);
        struct stack stack = {.frames = ARENA_NEW(&snapshot->arena, uint32_t, own + shared),
                              .depth = (uint32_t)(own + shared)};
        for (size_t level = 0; level < own; level++) {
            uint64_t number = cursor_below(in, reader->frame_ids.count);
            if (!in->failed)
                stack.frames[level] = reader->frame_ids.items[number];
        }
        if (shared)
            memcpy(stack.frames + own, previous.frames + previous.depth - shared,
                   shared * sizeof *stack.frames);
        VEC_PUSH(snapshot->stacks, stack);
        previous = stack;
    }
}

void snap_read_figures(struct snap_reader *reader) {
    struct snapshot *snapshot = reader->snapshot;
    while (has_more(reader)) {
        const char *name = take_text(reader);
        enum figure figure = 0;
        while (figure < FIGURE_COUNT && strcmp(name, figure_table[figure].name) != 0)
            figure++;
        int64_t budget = FIGURE_LIMIT;
        VEC_EACH (stack, snapshot->stacks) {
            if (figure < FIGURE_COUNT)
                stack->figures[figure] = take_part_of(reader, &budget);
            else if (!strcmp(name, SNAP_DEVIATION))
                stack->variance = pow((double)take_amount(reader), 2);
            else
                cursor_varint(&reader->in);
        }
    }
}

void snap_read_cohorts(struct snap_reader *reader) {
    struct cursor *in = &reader->in;
    struct snapshot *snapshot = reader->snapshot;
    for (size_t left = cursor_count(in); left && !in->failed; left--) {
        struct thread thread = {.name = take_text(reader)};
        thread.tid = (uint32_t)cursor_varint(in);
        VEC_PUSH(snapshot->threads, thread);
    }
    VEC_EACH (stack, snapshot->stacks) {
        stack->cohort_count = (uint32_t)cursor_count(in);
        if (stack->cohort_count)
            stack->cohorts = ARENA_NEW(&snapshot->arena, struct cohort, stack->cohort_count);
        int64_t bytes = stack->figures[LIVE_BYTES], blocks = stack->figures[LIVE_BLOCKS];
        for (uint32_t i = 0; i < stack->cohort_count && !in->failed; i++) {
            struct cohort *cohort = &stack->cohorts[i];
            cohort->thread = (uint32_t)cursor_below(in, snapshot->threads.count);
            cohort->first_ms = take_amount(reader);
            cohort->last_ms = cohort->first_ms + take_amount(reader);
            cohort->bytes = take_part_of(reader, &bytes);
            cohort->blocks = take_part_of(reader, &blocks);
        }
    }
    snapshot->has_cohorts = true;
}

void snap_read_timeline(struct snap_reader *reader) {
    struct cursor *in = &reader->in;
    struct snapshot *snapshot = reader->snapshot;
    for (size_t left = cursor_count(in); left && !in->failed; left--) {
        struct point point = {0};
        int64_t *values[] = {&point.time_ms, &point.live_bytes, &point.rss_bytes,
                             &point.allocated_bytes, &point.allocated_blocks};
        for (size_t i = 0; i < COUNT_OF(values); i++)
            *values[i] = take_amount(reader);
        point.is_peak = cursor_varint(in);
        point.share_count = (uint32_t)cursor_count(in);
        point.shares = ARENA_NEW(&snapshot->arena, struct share, point.share_count);
        int64_t budget = point.live_bytes;
        for (uint32_t i = 0; i < point.share_count && !in->failed; i++) {
            point.shares[i].stack = (uint32_t)cursor_below(in, snapshot->stacks.count);
            point.shares[i].bytes = take_part_of(reader, &budget);
        }
        VEC_PUSH(snapshot->timeline, point);
    }
}

void snap_read_histograms(struct snap_reader *reader) {
    struct cursor *in = &reader->in;
    int64_t budgets[2] = {FIGURE_LIMIT, FIGURE_LIMIT}; /* for sizes, and for lifetimes */
    VEC_EACH (stack, reader->snapshot->stacks) {
        struct histogram *histogram = &stack->histogram;
        size_t count = cursor_below(in, HISTOGRAM_CLASSES + 1);
        histogram->counts = ARENA_NEW(&reader->snapshot->arena, int64_t, count);
        for (size_t i = 0; i < count && !in->failed; i++) {
            uint64_t class = cursor_below(in, HISTOGRAM_CLASSES);
            if (histogram->classes >> class) /* they must come in rising order */
                cursor_fail(in);
            histogram->classes |= 1ULL << class;
            histogram->counts[i] = take_part_of(reader, &budgets[class >= SIZE_CLASSES]);
        }
    }
}

void snap_read_heaps(struct snap_reader *reader) {
    while (has_more(reader)) {
        uint64_t stack = cursor_below(&reader->in, reader->snapshot->stacks.count);
        const char *name = take_text(reader);
        if (!reader->in.failed)
            reader->snapshot->stacks.items[stack].heap = name;
    }
}

/* They are skipped if the frames have been rewritten since they were stored. */
void snap_read_symbols(struct snap_reader *reader) {
    if (cursor_varint(&reader->in) != reader->frames_checksum)
        return;
    reader->strings.count = 0;
    VEC_EACH (id, reader->frame_ids) {
        struct frame *frame = &reader->snapshot->frames.items[*id];
        frame->symbols = take_shared_text(reader);
        frame->shared_with = take_shared_text(reader);
    }
    VEC_EACH (stack, reader->snapshot->stacks)
        stack->allocator = take_shared_text(reader);
}

void snap_read_forks(struct snap_reader *reader) {
    struct snapshot *snapshot = reader->snapshot;
    for (size_t left = cursor_below(&reader->in, ANCESTOR_LIMIT + 1); left; left--) {
        int64_t run_id = take_amount(reader);
        VEC_PUSH(snapshot->ancestors, (struct ancestor){run_id, take_amount(reader)});
    }
    int64_t bytes = FIGURE_LIMIT, blocks = FIGURE_LIMIT;
    VEC_EACH (stack, snapshot->stacks) {
        stack->bytes_at_fork = take_part_of(reader, &bytes);
        stack->blocks_at_fork = take_part_of(reader, &blocks);
    }
}

void snap_read_groups(struct snap_reader *reader) {
    for (size_t count = 0; has_more(reader); count++) {
        uint64_t kind = cursor_varint(&reader->in);
        struct memory_group group = {.kind = kind < MEMORY_KINDS ? (enum memory_kind)kind
                                                                 : MEMORY_MAPPINGS};
        group.name = take_text(reader);
        group.identity = cursor_varint(&reader->in);
        int64_t *values[] = {&group.each_bytes, &group.count, &group.resident_bytes,
                             &group.private_bytes, &group.claimed_bytes};
        for (size_t i = 0; i < COUNT_OF(values); i++)
            *values[i] = take_amount(reader);
        memory_groups_add(reader->snapshot, group);
        if (count == MEMORY_GROUP_LIMIT)
            cursor_fail(&reader->in);
    }
}
