/* unread_heaps.h: says what the walks of a process's heaps have left out. */
#pragma once
#include "heaps/heaps.h"
#include "scan/analysis.h"

/* The allocators' heaps that a scan has opened. */
struct walks {
    struct walk {
        const struct heap_reader *reader;
        struct opened_heap *heap;
    } items[READER_COUNT], largest;
    size_t count;
    uint64_t block_count;
};

/* RSS must have been divided. */
void unread_heaps_tell(const struct scan *scan, const struct walks *walks,
                       struct snapshot *snapshot);
