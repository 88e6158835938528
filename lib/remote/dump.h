/* dump.h: the memory of a process as a core file holds it. Any thread may read it. */
#pragma once
#include "base/alloc.h"

struct dump_segment {
    uint64_t start, end;
    uint64_t offset, stored_bytes; /* the part of it that the file has, from its start */
    size_t first_page;             /* dump_index sets this */
};

struct dump {
    int fd;
    VEC(struct dump_segment) segments; /* in order, apart, and aligned to pages */
    bool *page_has_data;
    int64_t data_bytes; /* in such pages: the nearest thing to RSS that a core has */
    int64_t virtual_bytes;
};

/* Once it has its segments: reads the file through, to find the pages that are not all zeros. */
void dump_index(struct dump *dump);
void dump_release(struct dump *dump);

/* What the file lacks reads as zeros, and gives false. */
bool dump_read(const struct dump *dump, uint64_t address, void *to, size_t size);
bool dump_page_has_data(const struct dump *dump, uint64_t address);
/* Where the stored memory that starts at `address` ends; `address` itself if there is none. */
uint64_t dump_end_of_stored(const struct dump *dump, uint64_t address);
