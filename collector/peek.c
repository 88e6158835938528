#include "collector/peek.h"

#include "base/alloc.h"
#include "collector/process.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

enum { SMALLEST_PAGE_BYTES = 4096 };

struct peek peek_open(int tid) {
    char path[32];
    snprintf(path, sizeof path, "task/%d/mem", tid);
    return (struct peek){tid, openat(process.proc_fd, path, O_RDONLY | O_CLOEXEC),
                         .words = must_calloc(PEEK_WINDOW_BYTES, 1)};
}

void peek_close(struct peek *peek) {
    close(peek->mem_fd);
    free(peek->words);
}

static void copy(struct peek *peek, uint64_t offset, uint64_t end, uint64_t page) {
    char *to = (char *)peek->words;
    ssize_t got =
        process_vm_readv(peek->tid, &(struct iovec){to + offset, end - offset}, 1,
                         &(struct iovec){(void *)(peek->start + offset), end - offset}, 1, 0);
    peek->has_failed |= got < 0 && errno != EFAULT && peek->mem_fd < 0;
    /* The slower way also reads what the program has made unreadable. */
    for (offset += got > 0 ? (uint64_t)got : 0; offset < end; offset += page)
        if (pread(peek->mem_fd, to + offset, page, (off_t)(peek->start + offset)) != (ssize_t)page)
            memset(to + offset, 0, page);
}

void peek_move(struct peek *peek, uint64_t address, uint64_t limit, bool with_files) {
    uint64_t page = (uint64_t)getpagesize(), entries[PEEK_WINDOW_BYTES / SMALLEST_PAGE_BYTES];
    peek->start = address & -page;
    limit = (limit + page - 1) & -page;
    peek->end = limit - peek->start < PEEK_WINDOW_BYTES ? limit : peek->start + PEEK_WINDOW_BYTES;
    size_t count = (peek->end - peek->start) / page;
    peek->has_failed |= !process_read_pagemap(peek->start, entries, count);
    peek->is_blank = true;
    for (size_t i = 0; i < count && !peek->has_failed; i++) {
        entries[i] = entries[i] & (PAGE_PRESENT | PAGE_SWAPPED) &&
                     (with_files || !(entries[i] & PAGE_OF_FILE));
        peek->is_blank &= !entries[i];
    }
    for (size_t first = 0, end; first < count && !peek->is_blank; first = end) {
        for (end = first + 1; end < count && entries[end] == entries[first];)
            end++;
        if (entries[first])
            copy(peek, first * page, end * page, page);
        else
            memset((char *)peek->words + first * page, 0, (end - first) * page);
    }
    process_beat();
}
