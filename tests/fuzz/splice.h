/* splice.h: no mutation survives a checksum, so most inputs are spliced into the unpacked contents
 * of a real file, at a place that they name. */
#pragma once
#include "formats/packets.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>

/* A path that holds the result, until the next call. */
static inline const char *splice_into(const char *fixture, const struct packets_format *format,
                                      const uint8_t *data, size_t size) {
    static struct buffer model;
    if (!model.count && !file_read(AT_FDCWD, fixture, &model))
        abort();
    if (size < 3 || data[0] == (uint8_t)format->signature[0])
        return as_file("", data, size);
    struct buffer file = {0}, part = {0};
    struct packet_head head;
    struct error err;
    packets_begin(&file, format);
    for (size_t at = PACKETS_FILE_HEAD_BYTES, number = 0; at < model.count;
         at += PACKET_HEAD_BYTES + head.packed_size, number++) {
        if (!packet_read_head(model.items + at, &head, &err) ||
            !packet_unpack(model.items + at, &head, &part, &err))
            abort();
        if (number == data[0] % 12U) {
            size_t place = part.count * data[1] / 256, old_size = data[2] % 2 ? part.count : 0;
            part.count = place;
            buffer_add(&part, data + 3, size - 3);
            part.count = part.count > old_size ? part.count : old_size;
        }
        packets_add(&file, head.tag, part.items, part.count, 1);
    }
    const char *path = as_file("", file.items, file.count);
    VEC_FREE(file);
    VEC_FREE(part);
    return path;
}
