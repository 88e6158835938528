#include "remote/remote_memory.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

enum { SMALLEST_PAGE_BYTES = 4096 };

struct remote_memory remote_memory_open(const struct remote *remote, int tid) {
    /* Most users never fill the window, and zeroing it would fault all its pages in. */
    return (struct remote_memory){.remote = remote,
                                  .tid = tid,
                                  .mem_fd = remote_open_memory(remote),
                                  .words = must_realloc(NULL, REMOTE_WINDOW_BYTES, 1)};
}

void remote_memory_close(struct remote_memory *memory) {
    close(memory->mem_fd);
    free(memory->words);
}

bool remote_memory_read(const struct remote_memory *memory, uint64_t address, void *to,
                        size_t size) {
    if (memory->remote->dump)
        return dump_read(memory->remote->dump, address, to, size);
    return pread(memory->mem_fd, to, size, (off_t)address) == (ssize_t)size;
}

bool remote_memory_read_if_written(const struct remote_memory *memory, uint64_t address, void *to,
                                   size_t size) {
    uint64_t entry = 0;
    if (!remote_read_pagemap(memory->remote, address, &entry, 1))
        return false;
    if (!(entry & (PAGE_PRESENT | PAGE_SWAPPED)))
        return false;
    return remote_memory_read(memory, address, to, size);
}

/* How a page is read. The quick call would wait for a page that a userfaultfd is to supply, whose
 * handler may be among the threads that we have stopped. The mem file gives up on such a page.
 * The quick call also pins what it reads, and from Linux 5.19 a page that is still shared since a
 * fork is copied for that. */
enum method { AS_ZEROS, QUICKLY, BY_MEM_FILE };

static enum method method_for(uint64_t entry, enum pages pages) {
    bool has_contents = entry & (PAGE_PRESENT | PAGE_SWAPPED);
    if (pages != PAGES_ALL && (!has_contents || (pages == PAGES_WRITTEN && entry & PAGE_OF_FILE)))
        return AS_ZEROS;
    bool is_shared_since_fork = !(entry & (PAGE_EXCLUSIVE | PAGE_OF_FILE));
    return entry & PAGE_PRESENT && !is_shared_since_fork ? QUICKLY : BY_MEM_FILE;
}

static void copy(struct remote_memory *memory, enum method method, uint64_t offset, uint64_t end,
                 uint64_t page) {
    char *to = (char *)memory->words;
    if (method == AS_ZEROS) {
        memset(to + offset, 0, end - offset);
        return;
    }
    if (memory->remote->dump) {
        remote_memory_read(memory, memory->start + offset, to + offset, end - offset);
        return;
    }
    if (method == QUICKLY && memory->tid) {
        ssize_t got =
            process_vm_readv(memory->tid, &(struct iovec){to + offset, end - offset}, 1,
                             &(struct iovec){(void *)(memory->start + offset), end - offset}, 1, 0);
        memory->has_failed |= got < 0 && errno != EFAULT && memory->mem_fd < 0;
        if (got > 0)
            offset += (uint64_t)got;
    }
    memory->has_failed |= method == BY_MEM_FILE && memory->mem_fd < 0;
    /* The mem file also reads what the program has made unreadable. */
    while (offset < end) {
        ssize_t got =
            pread(memory->mem_fd, to + offset, end - offset, (off_t)(memory->start + offset));
        if (got <= 0)
            memset(to + offset, 0, page);
        offset += got > 0 ? (uint64_t)got : page;
    }
}

void remote_memory_move(struct remote_memory *memory, uint64_t address, uint64_t limit,
                        enum pages pages) {
    uint64_t page = (uint64_t)getpagesize();
    uint64_t entries[REMOTE_WINDOW_BYTES / SMALLEST_PAGE_BYTES];
    enum method methods[COUNT_OF(entries)];
    memory->start = address & -page;
    limit = (limit + page - 1) & -page;
    memory->end = memory->start + MIN(limit - memory->start, REMOTE_WINDOW_BYTES);
    size_t count = (memory->end - memory->start) / page;
    memory->has_failed |= !remote_read_pagemap(memory->remote, memory->start, entries, count);
    memory->is_blank = true;
    for (size_t i = 0; i < count && !memory->has_failed; i++) {
        methods[i] = method_for(entries[i], pages);
        memory->is_blank &= methods[i] == AS_ZEROS;
    }
    for (size_t first = 0, end; first < count && !memory->is_blank; first = end) {
        for (end = first + 1; end < count && methods[end] == methods[first];)
            end++;
        copy(memory, methods[first], first * page, end * page, page);
    }
    remote_note_progress(memory->remote);
}
