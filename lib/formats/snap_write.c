#include "formats/snap.h"

#include <math.h>
#include <string.h>
#include <zlib.h>

const struct packets_format snap_format = {
    .signature = "\x89MTS\r\n\x1a\n", .version = 1, .name = "snapshot"};

enum { ZSTD_LEVEL = 1 };

/* A packet that is about stacks is filled one stack at a time, beside the others. */
struct snap_writer {
    const struct snapshot *snapshot;
    struct buffer *out, part;
    struct buffer stacks, figures[FIGURE_COUNT], deviations, cohorts, histograms, heaps, symbols,
        forks;
    bool has_histograms, has_symbols;
    uint64_t stack_count;
    VEC(uint32_t) previous; /* the last stack's frames */
    struct arena arena;
    struct names strings;
    const char *last_text; /* the latest shared text */
    uint32_t last_number;  /* the number of `last_text` */
    uint32_t frames_checksum;
};

uint32_t snap_checksum(const void *data, size_t size) {
    return (uint32_t)crc32_z(0, data, size);
}

/* Frees `contents`. */
static void write_packet(struct snap_writer *writer, const char *tag, struct buffer *contents,
                         bool is_wanted) {
    if (is_wanted)
        packets_add(writer->out, tag, contents->items, contents->count, ZSTD_LEVEL);
    VEC_FREE(*contents);
}

static void finish_part(struct snap_writer *writer, const char *tag) {
    write_packet(writer, tag, &writer->part, true);
}

static void add_text(struct buffer *part, const char *text) {
    buffer_add_counted(part, text, strlen(text));
}

static void add_number_field(struct buffer *part, const char *name, int64_t value) {
    add_text(part, name);
    buffer_add_varint(part, SNAP_NUMBER);
    buffer_add_signed(part, value);
}

static void add_text_field(struct buffer *part, const char *name, const char *value) {
    add_text(part, name);
    buffer_add_varint(part, SNAP_TEXT);
    add_text(part, value);
}

static void add_messages(struct buffer *part, const char *name, const struct message_list *list) {
    VEC_EACH (message, *list) {
        add_text_field(part, name, message->text);
        if (message_kind_name(message->kind))
            add_text_field(part, SNAP_MESSAGE_KIND, message_kind_name(message->kind));
    }
}

static void write_head(struct snap_writer *writer) {
    const struct snapshot *snapshot = writer->snapshot;
    struct buffer *part = &writer->part;
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (snapshot_has(snapshot, figure))
            add_number_field(part, figure_table[figure].name, snapshot->totals[figure]);
    for (enum fact fact = 0; fact < FACT_COUNT; fact++)
        if (snapshot_knows(snapshot, fact))
            add_number_field(part, fact_names[fact], snapshot->facts[fact]);
    for (int field = 0; field < TEXT_COUNT; field++)
        if (snapshot->texts[field])
            add_text_field(part, text_field_names[field], snapshot->texts[field]);
    add_messages(part, SNAP_WARNING, &snapshot->warnings);
    add_messages(part, SNAP_NOTE, &snapshot->notes);
    finish_part(writer, "HEAD");
}

/* 0 for none; else its number from 1, followed by the text itself on first use. */
static void add_shared_text(struct snap_writer *writer, struct buffer *part, const char *text) {
    if (!text) {
        buffer_add_varint(part, 0);
        return;
    }
    size_t known = writer->strings.list.count;
    if (text != writer->last_text) {
        writer->last_text = text;
        writer->last_number = names_id(&writer->strings, &writer->arena, text) + 1;
    }
    buffer_add_varint(part, writer->last_number);
    if (writer->last_number > known)
        add_text(part, text);
}

static void write_frames(struct snap_writer *writer) {
    const struct snapshot *snapshot = writer->snapshot;
    struct buffer *part = &writer->part;
    buffer_add_varint(part, snapshot->modules.count);
    VEC_EACH (module, snapshot->modules) {
        add_shared_text(writer, part, module->path);
        add_shared_text(writer, part, module->build_id);
        buffer_add_varint(part, module->bias);
    }
    buffer_add_varint(part, snapshot->frames.count);
    VEC_EACH (frame, snapshot->frames) {
        uint32_t language = (uint32_t)frame->language << SNAP_LANGUAGE_SHIFT;
        buffer_add_varint(part, (frame->flags & FRAME_STORED_FLAGS) | language |
                                    (uint32_t)frame->author << SNAP_AUTHOR_SHIFT);
        buffer_add_varint(part, frame->module);
        buffer_add_varint(part, frame->flags & FRAME_HAS_OFFSET ? frame->offset : frame->address);
        add_shared_text(writer, part, frame->function);
        add_shared_text(writer, part, frame->file);
        buffer_add_varint(part, frame->line);
    }
    writer->frames_checksum = snap_checksum(part->items, part->count);
    finish_part(writer, "FRAM");
}

/* How many outermost frames the stack has in common with the one before it. */
static uint32_t shared_tail(const struct snap_writer *writer, const struct stack *stack) {
    const uint32_t *previous = writer->previous.items;
    enum { STRIDE = 8 }; /* frames that are compared at once, for speed */
    uint32_t shared = 0;
    size_t left = writer->previous.count;
    for (; left >= STRIDE && shared + STRIDE <= stack->depth &&
           !memcmp(previous + left - STRIDE, stack->frames + stack->depth - shared - STRIDE,
                   STRIDE * sizeof *previous);
         left -= STRIDE)
        shared += STRIDE;
    for (; left && shared < stack->depth &&
           previous[left - 1] == stack->frames[stack->depth - 1 - shared];
         left--)
        shared++;
    return shared;
}

static void add_frames(struct snap_writer *writer, const struct stack *stack) {
    uint32_t shared = shared_tail(writer, stack);
    buffer_add_varint(&writer->stacks, shared);
    buffer_add_varint(&writer->stacks, stack->depth - shared);
    for (uint32_t level = 0; level < stack->depth - shared; level++)
        buffer_add_varint(&writer->stacks, stack->frames[level]);
    VEC_RESERVE(writer->previous, stack->depth);
    writer->previous.count = stack->depth;
    if (stack->depth)
        memcpy(writer->previous.items, stack->frames, stack->depth * sizeof *stack->frames);
}

static void add_cohorts(struct buffer *part, const struct stack *stack) {
    buffer_add_varint(part, stack->cohort_count);
    for (uint32_t i = 0; i < stack->cohort_count; i++) {
        const struct cohort *cohort = &stack->cohorts[i];
        buffer_add_varint(part, cohort->thread);
        buffer_add_varint(part, (uint64_t)cohort->first_ms);
        buffer_add_varint(part, (uint64_t)(cohort->last_ms - cohort->first_ms));
        buffer_add_varint(part, (uint64_t)cohort->bytes);
        buffer_add_varint(part, (uint64_t)cohort->blocks);
    }
}

static void add_histogram(struct buffer *part, const struct histogram *histogram) {
    uint64_t classes = histogram->classes;
    buffer_add_varint(part, (uint64_t)__builtin_popcountll(classes));
    for (const int64_t *count = histogram->counts; classes; classes &= classes - 1) {
        buffer_add_varint(part, (uint64_t)__builtin_ctzll(classes));
        buffer_add_varint(part, (uint64_t)*count++);
    }
}

void snap_writer_add(struct snap_writer *writer, const struct stack *stack) {
    const struct snapshot *snapshot = writer->snapshot;
    add_frames(writer, stack);
    for (uint32_t left = snapshot->has_figures; left; left &= left - 1)
        buffer_add_varint(&writer->figures[__builtin_ctz(left)],
                          (uint64_t)stack->figures[__builtin_ctz(left)]);
    if (snapshot_knows(snapshot, FACT_SAMPLE_BYTES))
        buffer_add_varint(&writer->deviations, (uint64_t)llround(sqrt(stack->variance)));
    add_cohorts(&writer->cohorts, stack);
    add_histogram(&writer->histograms, &stack->histogram);
    writer->has_histograms |= stack->histogram.classes != 0;
    if (stack->heap) {
        buffer_add_varint(&writer->heaps, writer->stack_count);
        add_text(&writer->heaps, stack->heap);
    }
    if (snapshot->ancestors.count) {
        buffer_add_varint(&writer->forks, (uint64_t)stack->bytes_at_fork);
        buffer_add_varint(&writer->forks, (uint64_t)stack->blocks_at_fork);
    }
    add_shared_text(writer, &writer->symbols, stack->allocator);
    writer->has_symbols |= stack->allocator != NULL;
    writer->stack_count++;
}

static void add_column(struct snap_writer *writer, const char *name, struct buffer *column) {
    add_text(&writer->part, name);
    buffer_add(&writer->part, column->items, column->count);
    VEC_FREE(*column);
}

static void write_figures(struct snap_writer *writer) {
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (snapshot_has(writer->snapshot, figure))
            add_column(writer, figure_table[figure].name, &writer->figures[figure]);
    if (snapshot_knows(writer->snapshot, FACT_SAMPLE_BYTES))
        add_column(writer, SNAP_DEVIATION, &writer->deviations);
    finish_part(writer, "FIGS");
}

static void start_cohorts(struct snap_writer *writer) {
    buffer_add_varint(&writer->cohorts, writer->snapshot->threads.count);
    VEC_EACH (thread, writer->snapshot->threads) {
        add_text(&writer->cohorts, thread->name);
        buffer_add_varint(&writer->cohorts, thread->tid);
    }
}

static void write_timeline(struct snap_writer *writer) {
    struct buffer *part = &writer->part;
    buffer_add_varint(part, writer->snapshot->timeline.count);
    VEC_EACH (point, writer->snapshot->timeline) {
        const int64_t values[] = {point->time_ms,         point->live_bytes,       point->rss_bytes,
                                  point->allocated_bytes, point->allocated_blocks, point->is_peak,
                                  point->share_count};
        for (size_t i = 0; i < COUNT_OF(values); i++)
            buffer_add_varint(part, (uint64_t)values[i]);
        for (uint32_t i = 0; i < point->share_count; i++) {
            buffer_add_varint(part, point->shares[i].stack);
            buffer_add_varint(part, (uint64_t)point->shares[i].bytes);
        }
    }
    finish_part(writer, "TIME");
}

/* A packet that a reader may skip needs shared texts of its own. */
static void restart_shared_texts(struct snap_writer *writer) {
    names_release(&writer->strings);
    writer->strings = (struct names){0};
    writer->last_text = NULL;
}

/* The first release's `symbolize` keeps this packet while it changes the frames, so it starts with
 * a checksum of those that it is about. */
static void start_symbols(struct snap_writer *writer) {
    restart_shared_texts(writer);
    buffer_add_varint(&writer->symbols, writer->frames_checksum);
    VEC_EACH (frame, writer->snapshot->frames) {
        add_shared_text(writer, &writer->symbols, frame->symbols);
        add_shared_text(writer, &writer->symbols, frame->shared_with);
        writer->has_symbols |= frame->symbols || frame->shared_with;
    }
}

static void write_lost_groups(struct snap_writer *writer) {
    VEC_EACH (group, writer->snapshot->lost_groups) {
        const int64_t values[] = {group->leader, group->stack, group->bytes, group->blocks};
        for (size_t i = 0; i < COUNT_OF(values); i++)
            buffer_add_varint(&writer->part, (uint64_t)values[i]);
    }
    if (writer->part.count)
        finish_part(writer, "LOST");
}

static void write_holders(struct snap_writer *writer) {
    struct buffer *part = &writer->part;
    restart_shared_texts(writer);
    buffer_add_varint(part, writer->snapshot->holders.count);
    VEC_EACH (holder, writer->snapshot->holders) {
        buffer_add_varint(part, holder->parent);
        buffer_add_varint(part, holder->kind);
        const char *const texts[] = {holder->name, holder->module, holder->file, holder->others};
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            add_shared_text(writer, part, texts[i]);
        buffer_add_varint(part, holder->line);
    }
    VEC_EACH (holding, writer->snapshot->holdings) {
        const int64_t values[] = {holding->holder, holding->stack, holding->size_class,
                                  holding->bytes, holding->blocks};
        for (size_t i = 0; i < COUNT_OF(values); i++)
            buffer_add_varint(part, (uint64_t)values[i]);
    }
    finish_part(writer, "HOLD");
}

static void write_holders_languages(struct snap_writer *writer) {
    struct buffer *part = &writer->part;
    VEC_EACH (holder, writer->snapshot->holders) {
        if (holder->language) {
            buffer_add_varint(part, (uint64_t)(holder - writer->snapshot->holders.items));
            buffer_add_varint(part, holder->language);
        }
    }
    write_packet(writer, "HLNG", part, part->count);
}

static void write_doubts(struct snap_writer *writer) {
    struct buffer *part = &writer->part;
    restart_shared_texts(writer);
    VEC_EACH (holder, writer->snapshot->holders) {
        const struct doubt *doubt = holder->doubt;
        if (!doubt)
            continue;
        buffer_add_varint(part, (uint64_t)(holder - writer->snapshot->holders.items));
        add_shared_text(writer, part, doubt->why);
        buffer_add_varint(part, doubt->rival_count);
        for (size_t i = 0; i < doubt->rival_count; i++) {
            buffer_add_varint(part, doubt->rivals[i].kind);
            add_shared_text(writer, part, doubt->rivals[i].name);
            add_shared_text(writer, part, doubt->rivals[i].module);
            add_shared_text(writer, part, doubt->rivals[i].file);
            buffer_add_varint(part, doubt->rivals[i].line);
        }
    }
    write_packet(writer, "DOUB", part, part->count);
}

static void write_unread_counts(struct snap_writer *writer) {
    VEC_EACH (unread_count, writer->snapshot->unread_counts) {
        buffer_add_varint(&writer->part, SNAP_SEEN_VTABLE);
        add_text(&writer->part, unread_count->name);
        buffer_add_varint(&writer->part, (uint64_t)unread_count->amount);
    }
    write_packet(writer, "SEEN", &writer->part, writer->part.count);
}

static void write_groups(struct snap_writer *writer) {
    VEC_EACH (group, writer->snapshot->groups) {
        buffer_add_varint(&writer->part, group->kind);
        add_text(&writer->part, group->name);
        buffer_add_varint(&writer->part, group->identity);
        const int64_t values[] = {group->each_bytes, group->count, group->resident_bytes,
                                  group->private_bytes, group->claimed_bytes};
        for (size_t i = 0; i < COUNT_OF(values); i++)
            buffer_add_varint(&writer->part, (uint64_t)values[i]);
    }
    write_packet(writer, "GRPS", &writer->part, writer->part.count);
}

struct snap_writer *snap_writer_new(const struct snapshot *snapshot, size_t more_stacks,
                                    struct buffer *out) {
    struct snap_writer *writer = must_calloc(1, sizeof *writer);
    *writer = (struct snap_writer){.snapshot = snapshot, .out = out};
    packets_begin(out, &snap_format);
    write_head(writer);
    write_frames(writer);
    buffer_add_varint(&writer->stacks, snapshot->stacks.count + more_stacks);
    start_cohorts(writer);
    start_symbols(writer);
    buffer_add_varint(&writer->forks, snapshot->ancestors.count);
    VEC_EACH (ancestor, snapshot->ancestors) {
        buffer_add_varint(&writer->forks, (uint64_t)ancestor->run_id);
        buffer_add_varint(&writer->forks, (uint64_t)ancestor->until_ms);
    }
    VEC_EACH (stack, snapshot->stacks)
        snap_writer_add(writer, stack);
    return writer;
}

void snap_writer_finish(struct snap_writer *writer) {
    const struct snapshot *snapshot = writer->snapshot;
    write_packet(writer, "STAK", &writer->stacks, true);
    write_figures(writer);
    write_packet(writer, "AGES", &writer->cohorts, snapshot->has_cohorts);
    if (snapshot->timeline.count)
        write_timeline(writer);
    write_packet(writer, "HIST", &writer->histograms, writer->has_histograms);
    write_packet(writer, "HEAP", &writer->heaps, writer->heaps.count);
    write_packet(writer, "SYMS", &writer->symbols, writer->has_symbols);
    write_lost_groups(writer);
    if (snapshot_knows(snapshot, FACT_HOLDER_COUNT))
        write_holders(writer);
    write_unread_counts(writer);
    write_packet(writer, "FORK", &writer->forks, snapshot->ancestors.count);
    if (snapshot->whole_heap.count)
        packets_add(writer->out, "FULL", snapshot->whole_heap.items, snapshot->whole_heap.count,
                    ZSTD_LEVEL);
    write_groups(writer);
    if (snapshot_knows(snapshot, FACT_HOLDER_COUNT))
        write_doubts(writer);
    if (snapshot_knows(snapshot, FACT_HOLDER_COUNT))
        write_holders_languages(writer);
    VEC_EACH (part, snapshot->unknown_parts)
        packets_add(writer->out, part->tag, part->data, part->size, ZSTD_LEVEL);
    finish_part(writer, "END ");
    VEC_FREE(writer->previous);
    names_release(&writer->strings);
    arena_release(&writer->arena);
    free(writer);
}

void snap_encode(const struct snapshot *snapshot, struct buffer *out) {
    snap_writer_finish(snap_writer_new(snapshot, 0, out));
}
