/* packets.h: the container of .snap files and event logs: a signature, a version, then tagged,
 * checksummed, compressed packets. See docs/formats.md. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"

enum { PACKETS_SIGNATURE_BYTES = 8, PACKETS_FILE_HEAD_BYTES = 12, PACKET_HEAD_BYTES = 24 };
enum { PACKET_TAG_BYTES = 4 };
#define PACKET_SIZE_LIMIT (1ULL << 31)

struct packets_format {
    const char *signature; /* of PACKETS_SIGNATURE_BYTES */
    uint32_t version;
    const char *name;
};

struct packet_head {
    char tag[PACKET_TAG_BYTES];
    uint64_t size, packed_size;
};

void packets_begin(struct buffer *out, const struct packets_format *format);
void packets_add(struct buffer *out, const char tag[PACKET_TAG_BYTES], const void *data,
                 size_t size, int level);

bool packets_check_start(const void *data, size_t size, const struct packets_format *format,
                         struct error *err);
/* `data` has PACKET_HEAD_BYTES. Fails only on sizes past the limit. */
bool packet_read_head(const void *data, struct packet_head *head, struct error *err);
/* `data` has the head and the packed bytes. Checks them, and replaces `*out` unless it is NULL. */
bool packet_unpack(const void *data, const struct packet_head *head, struct buffer *out,
                   struct error *err);
