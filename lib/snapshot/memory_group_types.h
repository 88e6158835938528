/* memory_group_types.h: the part of a snapshot that memory_groups.h works on. */
#pragma once
#include <stdint.h>

/* Files store these numbers, so a new one goes last. */
enum memory_kind {
    MEMORY_MAPPINGS,
    MEMORY_HEAP,
    MEMORY_SLACK,
    MEMORY_STACKS,
    MEMORY_LIBRARIES,
    MEMORY_FILES,
    MEMORY_SHARED,
    MEMORY_OPEN_FILES, /* memfds and deleted tmpfs files, as far as they are not mapped */
    MEMORY_KINDS,
};

/* In a difference, its count and bytes are changes. */
struct memory_group {
    enum memory_kind kind;
    const char *name;
    int64_t each_bytes; /* the size of each of its mappings; 0 if they may differ */
    uint64_t identity;  /* of open files: the same in processes that have the same ones */
    int64_t count;      /* of mappings or files; 0 if it is not made of those */
    int64_t resident_bytes, private_bytes;
    int64_t claimed_bytes; /* more of that file, which counts for the stacks that mapped it */
};
enum { MEMORY_GROUP_LIMIT = 256 };
