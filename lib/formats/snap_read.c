#include "formats/snap.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

struct reader {
    struct snapshot *snapshot;
    struct cursor in;
    VEC(const char *) strings;
    VEC(uint32_t) module_ids, frame_ids; /* by their numbers in the file */
    uint32_t frames_checksum;
    bool has_holders;
    struct message *last_message;
    const char *problem; /* if it is not plain corruption */
};

static const char *take_text(struct reader *reader) {
    size_t length;
    const char *text = cursor_counted(&reader->in, &length);
    struct snapshot *snapshot = reader->snapshot;
    uint32_t id = names_add(&snapshot->strings, &snapshot->arena, text, strnlen(text, length));
    return snapshot->strings.list.items[id];
}

static const char *take_shared_text(struct reader *reader) {
    uint64_t number = cursor_below(&reader->in, reader->strings.count + 2);
    if (number > reader->strings.count)
        VEC_PUSH(reader->strings, take_text(reader));
    return number ? reader->strings.items[number - 1] : NULL;
}

static int64_t take_amount(struct reader *reader) {
    return (int64_t)cursor_below(&reader->in, FIGURE_LIMIT);
}

/* Takes an amount out of what is left of `*budget`, so that no sum can overflow. */
static int64_t take_part_of(struct reader *reader, int64_t *budget) {
    int64_t amount = (int64_t)cursor_below(&reader->in, (uint64_t)*budget + 1);
    *budget -= amount;
    return amount;
}

static bool has_more(const struct reader *reader) {
    return reader->in.at < reader->in.end;
}

static void keep_number(struct reader *reader, const char *name, int64_t value) {
    struct snapshot *snapshot = reader->snapshot;
    if (value >= FIGURE_LIMIT || value <= -FIGURE_LIMIT)
        value = (int64_t)cursor_fail(&reader->in);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        if (!strcmp(name, figure_table[figure].name)) {
            snapshot->totals[figure] = value < 0 ? (int64_t)cursor_fail(&reader->in) : value;
            snapshot->has_figures |= 1U << figure;
            return;
        }
    }
    for (enum fact fact = 0; fact < FACT_COUNT; fact++)
        if (!strcmp(name, fact_names[fact]))
            snapshot_set(snapshot, fact, value);
}

static void keep_message(struct reader *reader, struct message_list *list, enum message_kind other,
                         const char *text) {
    VEC_PUSH(*list, (struct message){message_kind_of_text(text, other), text});
    reader->last_message = &list->items[list->count - 1];
}

static void keep_text(struct reader *reader, const char *name, const char *value) {
    struct snapshot *snapshot = reader->snapshot;
    struct message *last = reader->last_message;
    for (int field = 0; field < TEXT_COUNT; field++)
        if (!strcmp(name, text_field_names[field]))
            snapshot_set_text(snapshot, field, value);
    if (!strcmp(name, SNAP_WARNING))
        keep_message(reader, &snapshot->warnings, WARNING_OTHER, value);
    else if (!strcmp(name, SNAP_NOTE))
        keep_message(reader, &snapshot->notes, NOTE_OTHER, value);
    else if (!strcmp(name, SNAP_MESSAGE_KIND) && last)
        last->kind =
            message_kind_named(value, message_is_warning(last->kind) ? WARNING_OTHER : NOTE_OTHER);
}

static void read_head(struct reader *reader) {
    while (has_more(reader)) {
        const char *name = take_text(reader);
        if (cursor_below(&reader->in, SNAP_TEXT + 1) == SNAP_TEXT)
            keep_text(reader, name, take_text(reader));
        else
            keep_number(reader, name, cursor_signed(&reader->in));
    }
    reader->snapshot->has_tree = true;
}

static void read_frames(struct reader *reader) {
    struct cursor *in = &reader->in;
    reader->frames_checksum = snap_checksum(in->at, (size_t)(in->end - in->at));
    VEC_PUSH(reader->module_ids, 0);
    for (size_t left = cursor_count(in); left && !in->failed; left--) {
        struct module module = {.path = take_shared_text(reader)};
        module.path = module.path ? module.path : "???";
        module.build_id = take_shared_text(reader);
        module.bias = cursor_varint(in);
        VEC_PUSH(reader->module_ids, snapshot_add_module(reader->snapshot, module));
    }
    for (size_t left = cursor_count(in); left && !in->failed; left--) {
        struct frame frame = {.flags = (uint32_t)cursor_varint(in)};
        frame.language = (uint8_t)(frame.flags >> SNAP_LANGUAGE_SHIFT);
        frame.module = reader->module_ids.items[cursor_below(in, reader->module_ids.count)];
        frame.address = cursor_varint(in);
        if (frame.flags & FRAME_HAS_OFFSET) {
            frame.offset = frame.address;
            frame.address +=
                frame.module ? frame_module(reader->snapshot, &frame)->bias : cursor_fail(in);
        }
        frame.function = take_shared_text(reader);
        frame.file = take_shared_text(reader);
        frame.line = (uint32_t)cursor_below(in, 1ULL << 32);
        if (frame.flags & FRAME_MARKS && !frame.function)
            cursor_fail(in);
        VEC_PUSH(reader->frame_ids, snapshot_add_frame(reader->snapshot, frame));
    }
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

static void read_stacks(struct reader *reader) {
    struct cursor *in = &reader->in;
    struct snapshot *snapshot = reader->snapshot;
    if (!frames_are_within_limit(*in)) {
        reader->problem = "its stacks unpack to more than the limit of 2 GiB";
        cursor_fail(in);
    }
    struct stack previous = {0};
    for (size_t left = cursor_count(in); left && !in->failed; left--) {
        size_t shared = cursor_below(in, previous.depth + 1);
        size_t own = cursor_below(in, STACK_DEPTH_LIMIT - shared);
        struct stack stack = {.frames = ARENA_NEW(&snapshot->arena, uint32_t, own + shared),
                              .depth = (uint32_t)(own + shared)};
        for (size_t level = 0; level < own; level++) {
            uint64_t number = cursor_below(in, reader->frame_ids.count);
            stack.frames[level] = in->failed ? 0 : reader->frame_ids.items[number];
        }
        if (shared)
            memcpy(stack.frames + own, previous.frames + previous.depth - shared,
                   shared * sizeof *stack.frames);
        VEC_PUSH(snapshot->stacks, previous = stack);
    }
}

static void read_figures(struct reader *reader) {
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

static void read_cohorts(struct reader *reader) {
    struct cursor *in = &reader->in;
    struct snapshot *snapshot = reader->snapshot;
    for (size_t left = cursor_count(in); left && !in->failed; left--) {
        struct thread thread = {.name = take_text(reader)};
        thread.tid = (uint32_t)cursor_varint(in);
        VEC_PUSH(snapshot->threads, thread);
    }
    VEC_EACH (stack, snapshot->stacks) {
        stack->cohort_count = (uint32_t)cursor_count(in);
        stack->cohorts = stack->cohort_count
                             ? ARENA_NEW(&snapshot->arena, struct cohort, stack->cohort_count)
                             : NULL;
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

static void read_timeline(struct reader *reader) {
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

static void read_histograms(struct reader *reader) {
    struct cursor *in = &reader->in;
    int64_t budgets[2] = {FIGURE_LIMIT, FIGURE_LIMIT};
    VEC_EACH (stack, reader->snapshot->stacks) {
        struct histogram *histogram = &stack->histogram;
        size_t count = cursor_below(in, HISTOGRAM_CLASSES + 1);
        histogram->counts = ARENA_NEW(&reader->snapshot->arena, int64_t, count);
        for (size_t i = 0; i < count && !in->failed; i++) {
            uint64_t class = cursor_below(in, HISTOGRAM_CLASSES);
            if (histogram->classes >> class)
                cursor_fail(in);
            histogram->classes |= 1ULL << class;
            histogram->counts[i] = take_part_of(reader, &budgets[class >= SIZE_CLASSES]);
        }
    }
}

static void read_heaps(struct reader *reader) {
    while (has_more(reader)) {
        uint64_t stack = cursor_below(&reader->in, reader->snapshot->stacks.count);
        const char *name = take_text(reader);
        if (!reader->in.failed)
            reader->snapshot->stacks.items[stack].heap = name;
    }
}

static void read_symbols(struct reader *reader) {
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

struct budget {
    int64_t bytes, blocks;
};

/* Each stack's figure `bytes` and its blocks, for take_part_of. A corrupt file may name stack 0
 * where there is none, so there is one spare. */
static struct budget *budgets_by_stack(const struct snapshot *snapshot, enum figure bytes) {
    struct budget *budgets = must_calloc(snapshot->stacks.count + 1, sizeof *budgets);
    for (size_t i = 0; i < snapshot->stacks.count; i++) {
        const int64_t *figures = snapshot->stacks.items[i].figures;
        budgets[i] = (struct budget){figures[bytes], figures[bytes + 1]};
    }
    return budgets;
}

static void read_lost_groups(struct reader *reader) {
    struct snapshot *snapshot = reader->snapshot;
    struct budget *budgets = budgets_by_stack(snapshot, INDIRECT_BYTES);
    while (has_more(reader)) {
        struct lost_group group = {.leader =
                                       (uint32_t)cursor_below(&reader->in, snapshot->stacks.count)};
        group.stack = (uint32_t)cursor_below(&reader->in, snapshot->stacks.count);
        group.bytes = take_part_of(reader, &budgets[group.stack].bytes);
        group.blocks = take_part_of(reader, &budgets[group.stack].blocks);
        VEC_PUSH(snapshot->lost_groups, group);
    }
    free(budgets);
}

/* `ids` has the holders so far, by their numbers in the file. */
static uint32_t read_holder(struct reader *reader, const uint32_t *ids, size_t count) {
    struct cursor *in = &reader->in;
    struct holder holder = {.parent = ids[cursor_below(in, count)]};
    holder.kind = (enum holder_kind)cursor_below(in, LEAF_TYPE + 1);
    const char **texts[] = {&holder.name, &holder.module, &holder.file, &holder.others};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = take_shared_text(reader);
    holder.line = (uint32_t)cursor_below(in, 1ULL << 32);
    const struct holder *parent = holder.parent ? holder_at(reader->snapshot, holder.parent) : NULL;
    if (!holder.name || holder_is_root(&holder) == (parent != NULL) ||
        (parent && (parent->kind == LEAF_TYPE || parent->depth == HOLDER_DEPTH_LIMIT)))
        return (uint32_t)cursor_fail(in);
    return holder_add(reader->snapshot, holder);
}

static void read_holdings(struct reader *reader, const uint32_t *ids, size_t count) {
    struct cursor *in = &reader->in;
    struct snapshot *snapshot = reader->snapshot;
    struct budget *budgets = budgets_by_stack(snapshot, LIVE_BYTES);
    while (has_more(reader)) {
        struct holding holding = {.holder = ids[cursor_below(in, count)]};
        holding.stack = (uint32_t)cursor_below(in, snapshot->stacks.count);
        holding.size_class = (uint32_t)cursor_below(in, SIZE_CLASSES);
        holding.bytes = take_part_of(reader, &budgets[holding.stack].bytes);
        holding.blocks = take_part_of(reader, &budgets[holding.stack].blocks);
        if (!holding.holder || holder_at(snapshot, holding.holder)->kind != LEAF_TYPE)
            cursor_fail(in);
        VEC_PUSH(snapshot->holdings, holding);
    }
    for (size_t i = 0; i < snapshot->stacks.count; i++)
        if (budgets[i].bytes || budgets[i].blocks)
            cursor_fail(in);
    free(budgets);
}

static void read_holders(struct reader *reader) {
    VEC(uint32_t) ids = {0};
    VEC_PUSH(ids, 0);
    reader->strings.count = 0;
    for (size_t left = cursor_count(&reader->in); left && !reader->in.failed; left--)
        VEC_PUSH(ids, read_holder(reader, ids.items, ids.count));
    read_holdings(reader, ids.items, ids.count);
    reader->has_holders = true;
    VEC_FREE(ids);
}

static void read_unread_counts(struct reader *reader) {
    int64_t budget = FIGURE_LIMIT;
    for (size_t count = 0; has_more(reader); count++) {
        struct unread_count unread_count = {
            (enum unread_kind)cursor_below(&reader->in, UNREAD_KINDS)};
        unread_count.name = take_text(reader);
        unread_count.amount = take_part_of(reader, &budget);
        snapshot_add_unread_count(reader->snapshot, unread_count);
        if (count == UNREAD_COUNT_LIMIT)
            cursor_fail(&reader->in);
    }
}

static void read_forks(struct reader *reader) {
    struct snapshot *snapshot = reader->snapshot;
    for (size_t left = cursor_below(&reader->in, ANCESTOR_LIMIT + 1); left; left--) {
        int64_t run_id = take_amount(reader);
        VEC_PUSH(snapshot->ancestors, (struct ancestor){run_id, take_amount(reader)});
    }
    int64_t budgets[2] = {FIGURE_LIMIT, FIGURE_LIMIT};
    VEC_EACH (stack, snapshot->stacks) {
        stack->bytes_at_fork = take_part_of(reader, &budgets[0]);
        stack->blocks_at_fork = take_part_of(reader, &budgets[1]);
    }
}

static void read_whole_heap(struct reader *reader) {
    buffer_add(&reader->snapshot->whole_heap, reader->in.at,
               (size_t)(reader->in.end - reader->in.at));
}

/* In the order that a file has them. */
static const struct part {
    const char *tag;
    void (*read)(struct reader *);
    bool required;
} parts[] = {
    {"HEAD", read_head, true},
    {"FRAM", read_frames, true},
    {"STAK", read_stacks, true},
    {"FIGS", read_figures, true},
    {"AGES", read_cohorts, false},
    {"TIME", read_timeline, false},
    {"HIST", read_histograms, false},
    {"HEAP", read_heaps, false},
    {"SYMS", read_symbols, false},
    {"LOST", read_lost_groups, false},
    {"HOLD", read_holders, false},
    {"SEEN", read_unread_counts, false},
    {"FORK", read_forks, false},
    {"FULL", read_whole_heap, false},
    {"END ", NULL, true},
};

static bool read_packet(struct reader *reader, const uint8_t *packet,
                        const struct packet_head *head, bool head_only, size_t *next_part,
                        struct error *err) {
    size_t part = 0;
    while (part < COUNT_OF(parts) && memcmp(parts[part].tag, head->tag, 4) != 0)
        part++;
    struct buffer data = {0};
    bool wanted = !head_only || !part;
    bool ok = packet_unpack(packet, head, wanted ? &data : NULL, err);
    if (ok && part == COUNT_OF(parts)) {
        struct unknown_part unknown = {
            .data = arena_copy(&reader->snapshot->arena, data.items, data.count),
            .size = data.count};
        memcpy(unknown.tag, head->tag, 4);
        VEC_PUSH(reader->snapshot->unknown_parts, unknown);
    } else if (ok) {
        while (*next_part < part && !parts[*next_part].required)
            ++*next_part;
        reader->in = cursor_over(data.items, data.count);
        if (part != (*next_part)++)
            ok = error_set(err, "it is out of order, or a chunk before it is missing");
        else if (wanted && parts[part].read)
            parts[part].read(reader);
        if (ok && reader->in.failed)
            ok = error_set(err, "%s",
                           reader->problem ? reader->problem
                                           : "it is corrupt: a value is out of range");
    }
    VEC_FREE(data);
    return ok;
}

static bool read_packets(struct reader *reader, const uint8_t *data, size_t size, bool head_only,
                         struct error *err) {
    size_t at = PACKETS_FILE_HEAD_BYTES, unpacked = 0;
    for (size_t next_part = 0; next_part < COUNT_OF(parts);) {
        struct packet_head head = {0};
        if (size - at >= PACKET_HEAD_BYTES && !packet_read_head(data + at, &head, err))
            return error_wrap(err, "the chunk at byte %zu", at);
        if (size - at < PACKET_HEAD_BYTES + head.packed_size)
            return error_set(
                err, "the file is cut short at byte %zu: the chunk at byte %zu needs %zu bytes",
                size, at, (size_t)(PACKET_HEAD_BYTES + head.packed_size));
        unpacked += head.size;
        if (unpacked > 2 * PACKET_SIZE_LIMIT)
            return error_set(err, "at byte %zu it unpacks to more than the limit of 4 GiB", at);
        if (!read_packet(reader, data + at, &head, head_only, &next_part, err))
            return error_wrap(err, "the chunk at byte %zu", at);
        at += PACKET_HEAD_BYTES + head.packed_size;
    }
    return at == size || error_set(err, "it is corrupt: more data follows its end at byte %zu", at);
}

struct snapshot *snap_decode(const void *data, size_t size, bool head_only, struct error *err) {
    struct reader reader = {.snapshot = snapshot_new()};
    bool ok = packets_check_start(data, size, &snap_format, err) &&
              read_packets(&reader, data, size, head_only, err);
    VEC_FREE(reader.strings);
    VEC_FREE(reader.module_ids);
    VEC_FREE(reader.frame_ids);
    if (!ok) {
        snapshot_free(reader.snapshot);
        return NULL;
    }
    if (!head_only)
        snapshot_sum(reader.snapshot);
    if (!head_only && !reader.has_holders)
        reader.snapshot->has_facts &= ~(1ULL << FACT_HOLDER_COUNT);
    else if (!head_only) /* the first release's `symbolize` keeps the packet, but not the fact */
        snapshot_set(reader.snapshot, FACT_HOLDER_COUNT, (int64_t)reader.snapshot->holders.count);
    return reader.snapshot;
}

struct snapshot *snap_take_whole_heap(struct snapshot *snapshot, struct error *err) {
    if (!snapshot->whole_heap.count)
        return snapshot;
    struct snapshot *whole =
        snap_decode(snapshot->whole_heap.items, snapshot->whole_heap.count, false, err);
    if (!whole)
        error_prefix(err, "the scan inside the snapshot cannot be read");
    snapshot_free(snapshot);
    return whole;
}
