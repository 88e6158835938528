#include "snapshot/snap.h"

#include <math.h>
#include <string.h>
#include <zlib.h>

const struct chunks_format snap_format = {"\x89MTS\r\n\x1a\n", 1, "snapshot"};

struct writer {
    const struct snapshot *snapshot;
    struct buffer *out, part;
    struct arena arena;
    struct names strings;
    uint32_t frames_checksum;
};

uint32_t snap_checksum(const void *data, size_t size) {
    return (uint32_t)crc32_z(0, data, size);
}

static void finish_part(struct writer *writer, const char *tag) {
    chunks_add(writer->out, tag, writer->part.items, writer->part.count, 1);
    writer->part.count = 0;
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

static void write_head(struct writer *writer) {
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
static void add_shared_text(struct writer *writer, const char *text) {
    size_t known = writer->strings.list.count;
    uint32_t number = text ? names_id(&writer->strings, &writer->arena, text) + 1 : 0;
    buffer_add_varint(&writer->part, number);
    if (text && number > known)
        add_text(&writer->part, text);
}

static void write_frames(struct writer *writer) {
    const struct snapshot *snapshot = writer->snapshot;
    struct buffer *part = &writer->part;
    buffer_add_varint(part, snapshot->modules.count);
    VEC_EACH (module, snapshot->modules) {
        add_shared_text(writer, module->path);
        add_shared_text(writer, module->build_id);
        buffer_add_varint(part, module->bias);
    }
    buffer_add_varint(part, snapshot->frames.count);
    VEC_EACH (frame, snapshot->frames) {
        buffer_add_varint(part, frame->flags & FRAME_STORED_FLAGS);
        buffer_add_varint(part, frame->module);
        buffer_add_varint(part, frame->flags & FRAME_HAS_OFFSET ? frame->offset : frame->address);
        add_shared_text(writer, frame->function);
        add_shared_text(writer, frame->file);
        buffer_add_varint(part, frame->line);
    }
    writer->frames_checksum = snap_checksum(part->items, part->count);
    finish_part(writer, "FRAM");
}

static void write_stacks(struct writer *writer) {
    buffer_add_varint(&writer->part, writer->snapshot->stacks.count);
    const struct stack *previous = &(struct stack){0};
    VEC_EACH (stack, writer->snapshot->stacks) {
        uint32_t shared = 0;
        while (shared < stack->depth && shared < previous->depth &&
               stack->frames[stack->depth - 1 - shared] ==
                   previous->frames[previous->depth - 1 - shared])
            shared++;
        buffer_add_varint(&writer->part, shared);
        buffer_add_varint(&writer->part, stack->depth - shared);
        for (uint32_t level = 0; level < stack->depth - shared; level++)
            buffer_add_varint(&writer->part, stack->frames[level]);
        previous = stack;
    }
    finish_part(writer, "STAK");
}

static void write_figures(struct writer *writer) {
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        if (!snapshot_has(writer->snapshot, figure))
            continue;
        add_text(&writer->part, figure_table[figure].name);
        VEC_EACH (stack, writer->snapshot->stacks)
            buffer_add_varint(&writer->part, (uint64_t)stack->figures[figure]);
    }
    if (snapshot_knows(writer->snapshot, FACT_SAMPLE_BYTES)) {
        add_text(&writer->part, SNAP_DEVIATION);
        VEC_EACH (stack, writer->snapshot->stacks)
            buffer_add_varint(&writer->part, (uint64_t)llround(sqrt(stack->variance)));
    }
    finish_part(writer, "FIGS");
}

static void write_cohorts(struct writer *writer) {
    struct buffer *part = &writer->part;
    buffer_add_varint(part, writer->snapshot->threads.count);
    VEC_EACH (thread, writer->snapshot->threads) {
        add_text(part, thread->name);
        buffer_add_varint(part, thread->tid);
    }
    VEC_EACH (stack, writer->snapshot->stacks) {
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
    finish_part(writer, "AGES");
}

static void write_timeline(struct writer *writer) {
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

static void write_histograms(struct writer *writer) {
    uint64_t any = 0;
    VEC_EACH (stack, writer->snapshot->stacks) {
        uint64_t classes = stack->histogram.classes;
        any |= classes;
        buffer_add_varint(&writer->part, (uint64_t)__builtin_popcountll(classes));
        for (const int64_t *count = stack->histogram.counts; classes; classes &= classes - 1) {
            buffer_add_varint(&writer->part, (uint64_t)__builtin_ctzll(classes));
            buffer_add_varint(&writer->part, (uint64_t)*count++);
        }
    }
    if (any)
        finish_part(writer, "HIST");
    writer->part.count = 0;
}

static void write_heaps(struct writer *writer) {
    VEC_EACH (stack, writer->snapshot->stacks) {
        if (stack->heap) {
            buffer_add_varint(&writer->part, (uint64_t)(stack - writer->snapshot->stacks.items));
            add_text(&writer->part, stack->heap);
        }
    }
    if (writer->part.count)
        finish_part(writer, "HEAP");
}

/* The chunk has shared texts of its own, so that a reader may skip it. Version 0.1's `symbolize`
 * keeps it while it changes the frames, so it starts with a checksum of those that it is about. */
static void write_symbols(struct writer *writer) {
    bool has_any = false;
    names_release(&writer->strings);
    writer->strings = (struct names){0};
    buffer_add_varint(&writer->part, writer->frames_checksum);
    VEC_EACH (frame, writer->snapshot->frames) {
        add_shared_text(writer, frame->symbols);
        add_shared_text(writer, frame->shared_with);
        has_any |= frame->symbols || frame->shared_with;
    }
    VEC_EACH (stack, writer->snapshot->stacks) {
        add_shared_text(writer, stack->allocator);
        has_any |= stack->allocator != NULL;
    }
    if (has_any)
        finish_part(writer, "SYMS");
    writer->part.count = 0;
}

static void write_lost_groups(struct writer *writer) {
    VEC_EACH (group, writer->snapshot->lost_groups) {
        const int64_t values[] = {group->leader, group->stack, group->bytes, group->blocks};
        for (size_t i = 0; i < COUNT_OF(values); i++)
            buffer_add_varint(&writer->part, (uint64_t)values[i]);
    }
    if (writer->part.count)
        finish_part(writer, "LOST");
}

void snap_encode(const struct snapshot *snapshot, struct buffer *out) {
    struct writer writer = {.snapshot = snapshot, .out = out};
    chunks_begin(out, &snap_format);
    write_head(&writer);
    write_frames(&writer);
    write_stacks(&writer);
    write_figures(&writer);
    if (snapshot->has_cohorts)
        write_cohorts(&writer);
    if (snapshot->timeline.count)
        write_timeline(&writer);
    write_histograms(&writer);
    write_heaps(&writer);
    write_symbols(&writer);
    write_lost_groups(&writer);
    VEC_EACH (part, snapshot->unknown_parts)
        chunks_add(out, part->tag, part->data, part->size, 1);
    finish_part(&writer, "END ");
    VEC_FREE(writer.part);
    names_release(&writer.strings);
    arena_release(&writer.arena);
}
