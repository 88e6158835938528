/* records.h: what crosses a ring. A record is a few 64-bit words; the first holds the kind in
 * its top byte and one value below it. */
#pragma once
#include "protocol/entry_points.h"

#include <stdint.h>

/* Kinds start far from 0 and 0xff, so that wiped memory and stray pointers are no record. */
enum record_kind {
    RECORD_ALLOC = 0xa0,   /* address; size, entry point and stack id */
    RECORD_FREE,           /* address */
    RECORD_STAMP,          /* clock: dates the records after it */
    RECORD_REALLOC_BEGIN,  /* address: others may be given it from now on */
    RECORD_REALLOC_END,    /* new address, or 0 if only freed; then as RECORD_ALLOC */
    RECORD_REALLOC_FAILED, /* the old block lives on */
    RECORD_FRAME,          /* return address; caller's stack id and flags. Defines the next id */
    RECORD_FORGET_STACKS,  /* ids start again */
    RECORD_THREAD,         /* tid of the thread that now has this ring */
    RECORD_MODULE,         /* struct module_record */
    RECORD_FORK,           /* the unit of the child's process block */
    RECORD_EXIT,           /* struct exit_record; answered when the files are whole */
    RECORD_HEAP_ALLOC,     /* address; size; entry point and stack id; the heap's name, if any */
    RECORD_HEAP_FREE,      /* address; the heap's name */
    RECORD_MAP,            /* address; bytes; stack id */
    RECORD_UNMAP,          /* address; bytes, or UNMAP_WHOLE */
    RECORD_UNMAP_FAILED,   /* what the last RECORD_UNMAP named is still there */
    RECORD_THREAD_NAME,    /* tid, and NAME_IS_INHERITED; two words of text */
    RECORD_SNAPSHOT,       /* a label follows; answered with the snapshot's number */
    RECORD_PAUSE,          /* 1 or 0; answered */
    RECORD_LIVE_BYTES,     /* answered with the live heap's bytes */
    RECORD_DETACH,         /* value: DETACH_PROOF; answered when the files are whole */
    RECORD_TEXT,           /* where this piece goes in the text of the next record; the piece */
    RECORD_SOURCE_LINE,    /* its key; its runtime << 32 | its number. The text has the function and
                              the file */
    RECORD_THREAD_START,   /* its descriptor, or 0; its routine; its argument; stack id */
    RECORD_LIBRARY,        /* its link_map; its first address; its end */
};

/* A detach ends the collector, so garbage must not pass for one. */
#define DETACH_PROOF UINT64_C(0xde7ac4ed0ff)

enum {
    RECORD_VALUE_BITS = 56,
    RECORD_MAX_WORDS = 20,
    STACK_ID_BITS = 22,
    ENTRY_POINT_BITS = 5,
    RECORD_SIZE_SHIFT = STACK_ID_BITS + ENTRY_POINT_BITS,
    KEPT_REGISTER_LIMIT = 11,
    BUILD_ID_MAX_BYTES = 32,
    THREAD_NAME_BYTES = 16,
    HEAP_NAME_BYTES = 32,
    TEXT_PIECE_BYTES = 32,
    LINE_TEXT_BYTES = 768,
    LABEL_BYTES = (RECORD_MAX_WORDS - 1) * 8,
};

/* The first stack ids are empty stacks, one for each way that a walk can end, and one for the
 * collector's folded stacks. */
enum { STACK_WHOLE, STACK_CUT, STACK_BROKEN, STACK_FOLDED, STACK_FIRST_ID };

#define FRAME_NO_MODULE (1ULL << 32)
#define FRAME_OF_EVALUATOR (1ULL << 33) /* the function that runs an interpreter's frames */
/* In place of a return address. See preload/runtimes/python/stack.c. */
#define FRAME_JOIN (1ULL << 54)                 /* with the id of an interpreted stack */
#define FRAME_SOURCE_LINE (1ULL << 55)          /* with a hash of the line, which makes its key */
#define FRAME_EVALUATOR_ENTRY FRAME_SOURCE_LINE /* with none: an entry into the evaluator */
#define NAME_IS_INHERITED (1ULL << 32)          /* so it yields to one that was set meanwhile */
#define UNMAP_WHOLE UINT64_MAX                  /* up to the end of the mapping */
#define RECORD_VALUE_MASK ((1ULL << RECORD_VALUE_BITS) - 1)
#define RECORD_SIZE_LIMIT (1ULL << (64 - RECORD_SIZE_SHIFT))
_Static_assert(ENTRY_POINTS <= 1 << ENTRY_POINT_BITS, "an entry point fits its bits");

/* From MODULE_MAY_ALLOCATE on, the collector looks for an allocator that is linked in. */
enum module_role {
    MODULE_ORDINARY,
    MODULE_SHIM,
    MODULE_MAY_ALLOCATE, /* it imports what allocators need. The answer is a plan's number from 1,
                            or 0 */
    MODULE_PROGRAM,      /* the program, if it lacks those imports. No answer */
    MODULE_TAKES_MEMORY, /* it is worth the slower search for a stripped allocator. No answer */
};

struct module_record {
    uint64_t head; /* the value is the module's first address */
    uint64_t end, bias;
    uint32_t role, build_id_bytes;
    uint8_t build_id[BUILD_ID_MAX_BYTES];
};

/* What is live of a thread while a function that it called has not returned. */
struct caller_state {
    uint64_t stack_pointer;
    uint64_t kept_registers[KEPT_REGISTER_LIMIT]; /* those that a callee must preserve */
};

enum { EXIT_STATUS_UNKNOWN = 0x100 };
struct exit_record {
    uint64_t head; /* the value is the status */
    struct caller_state caller;
};

static inline uint64_t record_head(enum record_kind kind, uint64_t value) {
    return (uint64_t)kind << RECORD_VALUE_BITS | (value & RECORD_VALUE_MASK);
}

/* Two stores take fewer instructions than putting the word together. */
static inline void record_put_head(uint64_t *word, enum record_kind kind, uint64_t value) {
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the top byte comes last");
    *(volatile uint64_t *)word = value;
    ((volatile uint8_t *)word)[RECORD_VALUE_BITS / 8] = (uint8_t)kind;
}

static inline unsigned record_kind(uint64_t head) {
    return (unsigned)(head >> RECORD_VALUE_BITS);
}

static inline uint64_t record_value(uint64_t head) {
    return head & RECORD_VALUE_MASK;
}

/* 0 for an unknown kind. */
static inline unsigned record_words(unsigned kind) {
    switch (kind) {
    case RECORD_FREE:
    case RECORD_STAMP:
    case RECORD_REALLOC_BEGIN:
    case RECORD_REALLOC_FAILED:
    case RECORD_FORGET_STACKS:
    case RECORD_FORK:
    case RECORD_THREAD:
    case RECORD_UNMAP_FAILED:
    case RECORD_PAUSE:
    case RECORD_LIVE_BYTES:
    case RECORD_DETACH:
        return 1;
    case RECORD_ALLOC:
    case RECORD_REALLOC_END:
    case RECORD_FRAME:
    case RECORD_UNMAP:
    case RECORD_SOURCE_LINE:
        return 2;
    case RECORD_TEXT:
        return 1 + TEXT_PIECE_BYTES / 8;
    case RECORD_MAP:
    case RECORD_THREAD_NAME:
    case RECORD_LIBRARY:
        return 3;
    case RECORD_THREAD_START:
        return 4;
    case RECORD_HEAP_ALLOC:
        return 3 + HEAP_NAME_BYTES / 8;
    case RECORD_HEAP_FREE:
        return 1 + HEAP_NAME_BYTES / 8;
    case RECORD_SNAPSHOT:
        return RECORD_MAX_WORDS;
    case RECORD_EXIT:
        return sizeof(struct exit_record) / 8;
    case RECORD_MODULE:
        return sizeof(struct module_record) / 8;
    default:
        return 0;
    }
}
