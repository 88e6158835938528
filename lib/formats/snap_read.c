/* Reads a .snap file: checks its packets and their order, and reads its head. */
#include "formats/snap_parts.h"

#include "base/text.h"

static void keep_number(struct snap_reader *reader, const char *name, int64_t value) {
    struct snapshot *snapshot = reader->snapshot;
    if (value >= FIGURE_LIMIT || value <= -FIGURE_LIMIT)
        value = (int64_t)cursor_fail(&reader->in);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        if (!strcmp(name, figure_table[figure].name)) {
            if (value < 0)
                value = (int64_t)cursor_fail(&reader->in);
            snapshot->totals[figure] = value;
            snapshot->has_figures |= 1U << figure;
            return;
        }
    }
    for (enum fact fact = 0; fact < FACT_COUNT; fact++)
        if (!strcmp(name, fact_names[fact]))
            snapshot_set(snapshot, fact, value);
}

static void keep_message(struct snap_reader *reader, struct message_list *list,
                         enum message_kind other, const char *text) {
    VEC_PUSH(*list, (struct message){message_kind_of_text(text, other), text});
    reader->last_message = &list->items[list->count - 1];
}

static void keep_text(struct snap_reader *reader, const char *name, const char *value) {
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

static void read_head(struct snap_reader *reader) {
    while (has_more(reader)) {
        const char *name = take_text(reader);
        if (cursor_below(&reader->in, SNAP_TEXT + 1) == SNAP_TEXT)
            keep_text(reader, name, take_text(reader));
        else
            keep_number(reader, name, cursor_signed(&reader->in));
    }
    reader->snapshot->has_tree = true;
}

/* In the order that a file has them. */
static const struct part {
    const char *tag;
    void (*read)(struct snap_reader *);
    bool is_required;
} parts[] = {
    {.tag = "HEAD", .read = read_head, .is_required = true},
    {.tag = "FRAM", .read = snap_read_frames, .is_required = true},
    {.tag = "STAK", .read = snap_read_stacks, .is_required = true},
    {.tag = "FIGS", .read = snap_read_figures, .is_required = true},
    {.tag = "AGES", .read = snap_read_cohorts},
    {.tag = "TIME", .read = snap_read_timeline},
    {.tag = "HIST", .read = snap_read_histograms},
    {.tag = "HEAP", .read = snap_read_heaps},
    {.tag = "SYMS", .read = snap_read_symbols},
    {.tag = "LOST", .read = snap_read_lost_groups},
    {.tag = "HOLD", .read = snap_read_holders},
    {.tag = "SEEN", .read = snap_read_unread_counts},
    {.tag = "FORK", .read = snap_read_forks},
    {.tag = "FULL", .read = snap_read_whole_heap},
    {.tag = "GRPS", .read = snap_read_groups},
    {.tag = "DOUB", .read = snap_read_doubts},
    {.tag = "HLNG", .read = snap_read_holders_languages},
    {.tag = "END ", .is_required = true},
};

enum { HEAD_PART = 0, UNKNOWN_PART = COUNT_OF(parts) };

static size_t part_tagged(const char tag[PACKET_TAG_BYTES]) {
    for (size_t part = 0; part < COUNT_OF(parts); part++)
        if (!memcmp(parts[part].tag, tag, PACKET_TAG_BYTES))
            return part;
    return UNKNOWN_PART;
}

static void keep_unknown_part(struct snapshot *snapshot, const struct packet_head *head,
                              const struct buffer *data) {
    struct unknown_part unknown = {.data = arena_copy(&snapshot->arena, data->items, data->count),
                                   .size = data->count};
    memcpy(unknown.tag, head->tag, PACKET_TAG_BYTES);
    VEC_PUSH(snapshot->unknown_parts, unknown);
}

/* Moves `*next_part`, the first part that may still come, past `part`. */
static bool check_order(size_t part, size_t *next_part, struct error *err) {
    while (*next_part < part && !parts[*next_part].is_required)
        ++*next_part;
    if (part != *next_part)
        return error_set(err, "it is out of order, or a chunk before it is missing");
    ++*next_part;
    return true;
}

static bool read_part(struct snap_reader *reader, const struct part *part,
                      const struct buffer *data, struct error *err) {
    reader->in = cursor_over(data->items, data->count);
    if (part->read)
        part->read(reader);
    if (reader->in.failed)
        return error_set(err, "%s",
                         text_or(reader->problem, "it is corrupt: a value is out of range"));
    return true;
}

static bool read_packet(struct snap_reader *reader, const uint8_t *packet,
                        const struct packet_head *head, bool head_only, size_t *next_part,
                        struct error *err) {
    size_t part = part_tagged(head->tag);
    bool is_wanted = !head_only || part == HEAD_PART;
    struct buffer data = {0};
    bool ok = packet_unpack(packet, head, is_wanted ? &data : NULL, err);
    if (ok && part == UNKNOWN_PART) {
        keep_unknown_part(reader->snapshot, head, &data);
    } else if (ok) {
        ok = check_order(part, next_part, err);
        if (ok && is_wanted)
            ok = read_part(reader, &parts[part], &data, err);
    }
    VEC_FREE(data);
    return ok;
}

static bool read_packets(struct snap_reader *reader, const uint8_t *data, size_t size,
                         bool head_only, struct error *err) {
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
        if (unpacked > SNAP_SIZE_LIMIT)
            return error_set(err, "at byte %zu it unpacks to more than the limit of 4 GiB", at);
        if (!read_packet(reader, data + at, &head, head_only, &next_part, err))
            return error_wrap(err, "the chunk at byte %zu", at);
        at += PACKET_HEAD_BYTES + head.packed_size;
    }
    if (at != size)
        return error_set(err, "it is corrupt: more data follows its end at byte %zu", at);
    return true;
}

struct snapshot *snap_decode(const void *data, size_t size, bool head_only, struct error *err) {
    struct snap_reader reader = {.snapshot = snapshot_new()};
    bool ok = packets_check_start(data, size, &snap_format, err) &&
              read_packets(&reader, data, size, head_only, err);
    VEC_FREE(reader.strings);
    VEC_FREE(reader.module_ids);
    VEC_FREE(reader.frame_ids);
    if (!ok) {
        snapshot_free(reader.snapshot);
        return NULL;
    }
    if (head_only)
        return reader.snapshot;
    snapshot_sum(reader.snapshot);
    if (!reader.has_holders)
        reader.snapshot->has_facts &= ~(1ULL << FACT_HOLDER_COUNT);
    else /* the first release's `symbolize` keeps the packet, but not the fact */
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
