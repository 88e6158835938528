/* call_frames.h: unwinds a thread of a process that has been copied. */
#pragma once
#include "remote/registers.h"
#include "scan/naming/images.h"

struct call_frame {
    uint64_t pc;         /* within the call, or where the thread was stopped */
    uint64_t start, end; /* of its slots; the end is DWARF's CFA */
    uint64_t registers[GENERAL_REGISTER_LIMIT]; /* as far as they are pointers, and were kept */
};
struct call_frames {
    struct call_frame *items;
    size_t count, capacity;
};

/* Innermost first, for as far as there are unwind tables. The caller frees them. */
struct call_frames call_frames_of(const struct images *images, const struct registers *registers);
