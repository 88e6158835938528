#include "remote/dump.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static bool is_hole(int fd, uint64_t offset, size_t bytes) {
    off_t data = lseek(fd, (off_t)offset, SEEK_DATA);
    if (data < 0)
        return errno == ENXIO;
    return (uint64_t)data >= offset + bytes;
}

void dump_index(struct dump *dump) {
    enum { BATCH_PAGES = 64 };
    size_t page = (size_t)getpagesize();
    size_t page_count = 0;
    VEC_EACH (segment, dump->segments) {
        segment->first_page = page_count;
        page_count += segment->stored_bytes / page;
        dump->virtual_bytes += (int64_t)(segment->end - segment->start);
    }
    bool *has_data = dump->page_has_data = must_calloc(page_count + 1, sizeof *has_data);
    char *bytes = must_calloc(BATCH_PAGES + 1, page);
    const char *zeros = bytes + BATCH_PAGES * page;
    VEC_EACH (segment, dump->segments) {
        for (uint64_t at = 0; at < segment->stored_bytes; at += page) {
            uint64_t left = segment->stored_bytes - at;
            uint64_t in_batch = at % (BATCH_PAGES * page);
            size_t batch_bytes = MIN(left, BATCH_PAGES * page);
            if (!in_batch && is_hole(dump->fd, segment->offset + at, batch_bytes)) {
                has_data += batch_bytes / page;
                at += batch_bytes - page;
                continue;
            }
            if (!in_batch)
                dump_read(dump, segment->start + at, bytes, batch_bytes);
            *has_data = memcmp(bytes + in_batch, zeros, page) != 0;
            if (*has_data)
                dump->data_bytes += (int64_t)page;
            has_data++;
        }
    }
    free(bytes);
}

void dump_release(struct dump *dump) {
    VEC_FREE(dump->segments);
    free(dump->page_has_data);
    if (dump->fd >= 0)
        close(dump->fd);
}

/* The segment whose stored part has `address`, or NULL. */
static const struct dump_segment *find(const struct dump *dump, uint64_t address) {
    const struct dump_segment *segment = dump->segments.items;
    for (size_t left = dump->segments.count; left > 1; left -= left / 2)
        segment += segment[left / 2].start <= address ? left / 2 : 0;
    return segment && address - segment->start < segment->stored_bytes ? segment : NULL;
}

uint64_t dump_end_of_stored(const struct dump *dump, uint64_t address) {
    const struct dump_segment *segment = find(dump, address);
    return segment ? segment->start + segment->stored_bytes : address;
}

bool dump_read(const struct dump *dump, uint64_t address, void *to, size_t size) {
    const struct dump_segment *segment = find(dump, address);
    size_t done = 0;
    if (segment) {
        uint64_t into = address - segment->start;
        uint64_t left = segment->stored_bytes - into;
        ssize_t got = pread(dump->fd, to, MIN(size, left), (off_t)(segment->offset + into));
        if (got > 0)
            done = (size_t)got;
    }
    memset((char *)to + done, 0, size - done);
    return done == size;
}

bool dump_page_has_data(const struct dump *dump, uint64_t address) {
    const struct dump_segment *segment = find(dump, address);
    return segment && dump->page_has_data[segment->first_page +
                                          (address - segment->start) / (uint64_t)getpagesize()];
}
