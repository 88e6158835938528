/* reader.h: the interface of a heap reader, which knows where one kind of heap has its blocks.
 *
 * A scan asks each reader in the order of heaps.c:
 *
 *     before the stop    find_busy_code
 *     during the stop    detects, mark_areas, filter_for, capture       as little as possible
 *     afterwards         is_needed, open, list, describe, close; and last find_objects
 *
 * The blocks that all allocators' readers find replace the recorded ones, but a block that was
 * recorded keeps its size and its call stack. What does not apply to a reader is left zeroed. */
#pragma once
#include "base/block_list.h"
#include "heaps/objects.h"
#include "remote/stopped_process.h"
#include "snapshot/snapshot.h"
#include "symbols/allocators.h"

/* What a reader may look at. It trusts none of it. */
struct heap_input {
    const struct remote *remote;
    struct stopped_process *process;    /* a reader may correct its layout */
    struct recording *recording;        /* NULL unless a collector follows the process */
    const struct known_ranges *modules; /* that have the reader's allocator */
    struct opened_heap *captured;       /* what its `capture` gave */
};

/* What a reader has found. Its own struct starts with this. */
struct opened_heap {
    uint64_t block_count; /* at most */
    uint64_t bytes;       /* of its blocks, free ones too */
    uint64_t module;      /* the start of the one that has most of them; 0 for libc */
    bool is_found;        /* the process has such a heap */
    const char *flaws;    /* what could not be read, and why; NULL if all could */
};

/* The origin of a block that was not recorded. Its size is the usable one. */
#define ORIGIN_NOT_RECORDED UINT32_MAX
/* False if the block cannot be taken, as it is out of order or one too many. */
typedef bool block_visitor(void *context, struct placed_block block);

/* One page of an allocator's memory, as residency.h finds it. */
struct heap_page {
    uint64_t address;
    bool is_resident;
    uint64_t end_of_last_block; /* that started before it */
    int64_t live_bytes, new_blocks;
};

/* Works out what an allocator could do about the free pages that it keeps resident. */
struct free_page_counter {
    /* NULL if the process's memory may not be read. The process may be running. */
    void *(*begin)(const struct remote *remote, const struct layout *layout);
    void (*add)(void *count, struct heap_page page); /* in order of address */
    void (*fill)(const void *count,
                 struct snapshot *snapshot); /* sets facts, after the last page */
    void (*end)(void *count);
};

/* Puts the facts that a reader has left in a snapshot, or in a difference, into words. */
struct heap_adviser {
    const char *(*sum_up)(struct arena *home, const struct snapshot *snapshot);
    /* Where its free but resident memory is, and what would give that back. */
    const char *(*cure)(struct arena *home, const struct snapshot *snapshot);
};

struct heap_reader {
    bool (*is_needed)(const struct heap_input *input); /* NULL: if it has captured anything */
    struct opened_heap *(*open)(const struct heap_input *input);
    /* In order of address. */
    bool (*list)(struct opened_heap *heap, block_visitor *visit, void *context, struct error *err);
    /* Sets the facts that only this reader knows. */
    void (*describe)(const struct opened_heap *heap, const struct remote *remote,
                     struct snapshot *snapshot);
    void (*close)(struct opened_heap *heap);

    /* These are for a reader that finds blocks in the process's own memory. */
    const char *name;    /* as allocators.h has it, if a module may bring that allocator */
    const char *library; /* a glob for the files that have nothing but the allocator */
    /* Reads what a copy of the pointers would lack. It is called only if a module has it. */
    struct opened_heap *(*capture)(const struct heap_input *input);
    /* Whether it is libc's and the process's malloc, as far as can be told before its memory is
     * read. */
    bool (*detects)(const struct remote *remote, const struct layout_knowledge *knowledge,
                    const struct layout *layout);
    /* Marks the areas of its heaps. The process may be running. */
    void (*mark_areas)(const struct remote *remote, struct layout *layout);
    /* The code in which a stopped thread may leave the heap in mid-change, before the module's load
     * bias; empty in any other module. */
    struct code_range (*find_busy_code)(const char *path, Elf *module);
    /* Which words of that area it needs besides pointers; NULL if it needs none. */
    word_filter *(*filter_for)(const struct remote *remote, const struct area *area);
    /* Whether a word of libc's data that points into a block may be just the allocator's own. */
    bool (*may_be_own_pointer)(uint64_t word, uint64_t block_address, uint64_t block_size);
    const struct free_page_counter *free_pages;
    const struct heap_adviser *adviser;
    bool gives_back_only_the_top; /* of a heap, so that a block pins the free pages below it */

    /* The rest is for an interpreter, whose objects may be in any reader's blocks. */
    bool (*is_in)(Elf *module);
    /* False if it is a version or a build that is not known. Release `objects` in any case. */
    bool (*find_objects)(const struct object_source *source, struct objects *objects);
};
