#include "formats/packets.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>
#include <zstd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they are");

/* Offsets in a packet's head, which starts with its tag. */
enum { SIZE_AT = 4, PACKED_SIZE_AT = 12, CHECKSUM_AT = 20 };

static uint32_t checksum_of(const uint8_t *packet, size_t packed_size) {
    return (uint32_t)crc32_z(crc32_z(0, packet, CHECKSUM_AT), packet + PACKET_HEAD_BYTES,
                             packed_size);
}

void packets_begin(struct buffer *out, const struct packets_format *format) {
    buffer_add(out, format->signature, PACKETS_SIGNATURE_BYTES);
    buffer_add(out, &format->version, sizeof format->version);
}

void packets_add(struct buffer *out, const char tag[PACKET_TAG_BYTES], const void *data,
                 size_t size, int level) {
    size_t room = ZSTD_compressBound(size);
    VEC_RESERVE(*out, out->count + PACKET_HEAD_BYTES + room);
    uint8_t *packet = (uint8_t *)out->items + out->count;
    size_t packed_size = 0;
    if (size)
        packed_size = ZSTD_compress(packet + PACKET_HEAD_BYTES, room, data, size, level);
    if (ZSTD_isError(packed_size))
        out_of_memory();
    memcpy(packet, tag, PACKET_TAG_BYTES);
    memcpy(packet + SIZE_AT, &size, 8);
    memcpy(packet + PACKED_SIZE_AT, &packed_size, 8);
    uint32_t checksum = checksum_of(packet, packed_size);
    memcpy(packet + CHECKSUM_AT, &checksum, 4);
    out->count += PACKET_HEAD_BYTES + packed_size;
}

bool packets_check_start(const void *data, size_t size, const struct packets_format *format,
                         struct error *err) {
    if (!size)
        return error_set(err, "the file is empty");
    if (memcmp(data, format->signature, MIN(size, PACKETS_SIGNATURE_BYTES)) != 0)
        return error_set(err, "it is not an mtrace %s: the signature at byte 0 is wrong",
                         format->name);
    if (size < PACKETS_FILE_HEAD_BYTES)
        return error_set(err, "the file is cut short at byte %zu, in its header", size);
    uint32_t version;
    memcpy(&version, (const char *)data + PACKETS_SIGNATURE_BYTES, sizeof version);
    if (!version || version > format->version)
        return error_set(
            err,
            "it has format version %u (byte 8), and this mtracer reads up to %u: use a newer one",
            version, format->version);
    return true;
}

bool packet_read_head(const void *data, struct packet_head *head, struct error *err) {
    memcpy(head->tag, data, PACKET_TAG_BYTES);
    memcpy(&head->size, (const char *)data + SIZE_AT, 8);
    memcpy(&head->packed_size, (const char *)data + PACKED_SIZE_AT, 8);
    if (head->size > PACKET_SIZE_LIMIT || head->packed_size > PACKET_SIZE_LIMIT)
        return error_set(err, "it is corrupt, or larger than the limit of 2 GiB");
    return true;
}

bool packet_unpack(const void *data, const struct packet_head *head, struct buffer *out,
                   struct error *err) {
    const uint8_t *packet = data;
    uint32_t checksum;
    memcpy(&checksum, packet + CHECKSUM_AT, 4);
    if (checksum != checksum_of(packet, head->packed_size))
        return error_set(err, "it is corrupt: the checksum is wrong");
    if (!out)
        return true;
    VEC_RESERVE(*out, head->size + 1);
    out->count = head->size;
    /* Making a context asks the processor for its features, which is slow in a virtual machine. */
    static ZSTD_DCtx *_Atomic spare;
    ZSTD_DCtx *context = atomic_exchange(&spare, NULL);
    if (!context)
        context = ZSTD_createDCtx();
    if (!context)
        out_of_memory();
    size_t size = 0;
    if (head->size)
        size = ZSTD_decompressDCtx(context, out->items, head->size, packet + PACKET_HEAD_BYTES,
                                   head->packed_size);
    ZSTD_freeDCtx(atomic_exchange(&spare, context));
    if (size != head->size)
        return error_set(err, "it is corrupt: it does not unpack to %" PRIu64 " bytes", head->size);
    return true;
}
