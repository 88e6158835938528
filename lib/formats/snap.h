/* snap.h: the .snap format, which holds the whole model. See docs/formats.md. */
#pragma once
#include "formats/packets.h"
#include "snapshot/snapshot.h"

extern const struct packets_format snap_format;

/* Of a whole file, both packed and unpacked. */
#define SNAP_SIZE_LIMIT (2 * PACKET_SIZE_LIMIT)

enum snap_value_type { SNAP_NUMBER, SNAP_TEXT };
/* The rows of the packet SEEN. Mappings are now written as groups. */
enum { SNAP_SEEN_MAPPING, SNAP_SEEN_VTABLE };

#define SNAP_WARNING "caveat"
#define SNAP_NOTE "hint"
#define SNAP_MESSAGE_KIND "kind" /* of the warning or note before it */
#define SNAP_DEVIATION "live_bytes_deviation"

uint32_t snap_checksum(const void *data, size_t size);
void snap_encode(const struct snapshot *snapshot, struct buffer *out);

/* snap_encode in steps, with `more_stacks` after the snapshot's own. Those need not all be in
 * memory at once. The snapshot's totals must include them. */
struct snap_writer;
struct snap_writer *snap_writer_new(const struct snapshot *snapshot, size_t more_stacks,
                                    struct buffer *out);
void snap_writer_add(struct snap_writer *writer, const struct stack *stack);
/* Frees the writer. */
void snap_writer_finish(struct snap_writer *writer);

/* Frees a snapshot that has a whole_heap, and gives that in its place; NULL if it is corrupt. Any
 * other comes back as it is. */
struct snapshot *snap_take_whole_heap(struct snapshot *snapshot, struct error *err);
/* With `head_only`, checks the whole file but gives only totals, facts, texts and notes. */
struct snapshot *snap_decode(const void *data, size_t size, bool head_only, struct error *err);

/* A frame's language is stored above its flags. */
enum { SNAP_LANGUAGE_SHIFT = 8, SNAP_AUTHOR_SHIFT = 16 };
