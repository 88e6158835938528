/* snap_parts.h: what the readers of a .snap file's parts share. Each reads one packet from `in`
 * into the snapshot, and may count on the required parts before it. A value out of range fails the
 * cursor, which then gives only zeros; snap_read.c checks for that after each part. */
#pragma once
#include "formats/snap.h"

#include <string.h>

struct snap_reader {
    struct snapshot *snapshot;
    struct cursor in;
    VEC(const char *) strings;           /* the shared texts so far */
    VEC(uint32_t) module_ids, frame_ids; /* by their numbers in the file */
    uint32_t frames_checksum;
    bool has_holders;
    struct message *last_message;
    const char *problem; /* why `in` has failed, if it is not plain corruption */
};

/* In snap_read_stacks.c. */
void snap_read_frames(struct snap_reader *reader);
void snap_read_stacks(struct snap_reader *reader);
void snap_read_figures(struct snap_reader *reader);
void snap_read_cohorts(struct snap_reader *reader);
void snap_read_timeline(struct snap_reader *reader);
void snap_read_histograms(struct snap_reader *reader);
void snap_read_heaps(struct snap_reader *reader);
void snap_read_symbols(struct snap_reader *reader);
void snap_read_forks(struct snap_reader *reader);
void snap_read_groups(struct snap_reader *reader);

/* In snap_read_scan.c. */
void snap_read_lost_groups(struct snap_reader *reader);
void snap_read_holders_languages(struct snap_reader *reader);
void snap_read_holders(struct snap_reader *reader);
void snap_read_doubts(struct snap_reader *reader);
void snap_read_unread_counts(struct snap_reader *reader);
void snap_read_whole_heap(struct snap_reader *reader);

static inline const char *take_text(struct snap_reader *reader) {
    size_t length;
    const char *text = cursor_counted(&reader->in, &length);
    struct snapshot *snapshot = reader->snapshot;
    uint32_t id = names_add(&snapshot->strings, &snapshot->arena, text, strnlen(text, length));
    return snapshot->strings.list.items[id];
}

/* 0 is NULL. Other numbers count from 1, and the text itself follows the first use of one. */
static inline const char *take_shared_text(struct snap_reader *reader) {
    uint64_t number = cursor_below(&reader->in, reader->strings.count + 2);
    if (number > reader->strings.count)
        VEC_PUSH(reader->strings, take_text(reader));
    return number ? reader->strings.items[number - 1] : NULL;
}

static inline int64_t take_amount(struct snap_reader *reader) {
    return (int64_t)cursor_below(&reader->in, FIGURE_LIMIT);
}

/* Takes an amount out of what is left of `*budget`, so that no sum can overflow. */
static inline int64_t take_part_of(struct snap_reader *reader, int64_t *budget) {
    int64_t amount = (int64_t)cursor_below(&reader->in, (uint64_t)*budget + 1);
    *budget -= amount;
    return amount;
}

static inline bool has_more(const struct snap_reader *reader) {
    return reader->in.at < reader->in.end;
}
