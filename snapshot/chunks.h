/* chunks.h: the container of .snap files and event logs: a signature, a version, then tagged,
 * checksummed, compressed chunks. See docs/formats.md. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"

enum { CHUNKS_SIGNATURE_BYTES = 8, CHUNKS_FILE_HEAD_BYTES = 12, CHUNK_HEAD_BYTES = 24 };
#define CHUNK_SIZE_LIMIT (1ULL << 31)

struct chunks_format {
    const char *signature; /* of CHUNKS_SIGNATURE_BYTES */
    uint32_t version;
    const char *name;
};

struct chunk_head {
    char tag[4];
    uint64_t size, packed_size;
};

void chunks_begin(struct buffer *out, const struct chunks_format *format);
void chunks_add(struct buffer *out, const char tag[4], const void *data, size_t size, int level);

bool chunks_check_start(const void *data, size_t size, const struct chunks_format *format,
                        struct error *err);
/* `data` has CHUNK_HEAD_BYTES. Fails only on sizes past the limit. */
bool chunk_read_head(const void *data, struct chunk_head *head, struct error *err);
/* `data` has the head and the packed bytes. Checks them, and replaces `*out` unless it is NULL. */
bool chunk_unpack(const void *data, const struct chunk_head *head, struct buffer *out,
                  struct error *err);
