/* objects.h: what an interpreter's heap reader says of a scan's blocks: which are objects, what
 * each word in them means, and which variables lead to them. Empty when zeroed. */
#pragma once
#include "base/names.h"
#include "remote/stopped_process.h"
#include "snapshot/snapshot.h"

#define NOT_A_BLOCK UINT32_MAX
/* In place of a count of references. */
#define NEVER_FREED UINT32_MAX
#define UNCOUNTED (UINT32_MAX - 1) /* only the collector frees it */

/* What objects are looked for in. */
struct object_source {
    const struct remote *remote;
    const struct stopped_process *process; /* with its whole pointer map */
    const uint64_t *addresses;             /* of the blocks, in order */
    uint32_t block_count;
    uint64_t (*block_size)(void *context, uint32_t block);
    uint32_t (*block_at)(void *context, uint64_t address); /* or NOT_A_BLOCK */
    /* Where the interpreter has a variable that it exports, or 0. Several modules may have a copy.
     */
    uint64_t (*find_variable)(void *context, const char *name, size_t copy);
    /* What a module's file has at `address`, and how many bytes are left there; or NULL. */
    const char *(*find_in_file)(void *context, uint64_t address, size_t *left);
    void *context;
};

enum word_meaning {
    WORD_HOLDS_NOTHING, /* data, a weak link, or what is left over */
    WORD_MAY_HOLD,
    WORD_HOLDS, /* a reference that its target counts, or the way to a part */
};

struct object_word {
    uint32_t label : 30; /* a text */
    enum word_meaning meaning : 2;
};

/* How a block is laid out. It is an object, or else a part of one, such as a list's items. */
struct object_shape {
    uint32_t type, step; /* texts; a path does not show a block whose step is empty */
    uint32_t start;      /* of the object in its block, in bytes */
    uint32_t is_part;
    uint32_t is_reusable; /* once dead, it may become another object and so keep its first stack */
    uint32_t skipped;     /* so many words hold nothing. `words` describes those that follow */
    uint32_t count;
    uint32_t period; /* the last so many of `words` repeat; 0 if nothing follows them */
    const struct object_word *words;
};

struct object_block {
    uint32_t shape;      /* 0 if it is neither an object nor a part */
    uint32_t used_words; /* the rest hold nothing */
    uint32_t references; /* an object's own count */
};

struct object_root {
    uint64_t address; /* of the object */
    struct holder holder;
    uint32_t label;  /* a text: the name of a local variable */
    uint8_t cost;    /* in steps: of two ways to an object, the cheaper one names its holder */
    bool is_counted; /* among its object's references */
};

struct objects {
    enum language language;
    struct object_block *blocks;
    VEC(struct object_shape) shapes; /* the first is empty */
    VEC(struct object_root) roots;
    struct names texts; /* the first is empty */
    struct index shape_index;
    struct arena arena;
};

void objects_begin(struct objects *objects, enum language language, uint32_t block_count);
void objects_release(struct objects *objects);
uint32_t objects_add_text(struct objects *objects, const char *text);
/* Copies its words. An equal one keeps its number. 0 once there are too many. */
uint32_t objects_add_shape(struct objects *objects, struct object_shape shape);

static inline const char *objects_text(const struct objects *objects, uint32_t text) {
    return names_text(&objects->texts, text);
}

/* NULL for a block that is neither an object nor a part, and if `objects` is NULL. */
static inline const struct object_shape *objects_shape_of(const struct objects *objects,
                                                          uint32_t block) {
    if (!objects || !objects->blocks[block].shape)
        return NULL;
    return &objects->shapes.items[objects->blocks[block].shape];
}

/* `position` is in words from the block's start. */
static inline struct object_word objects_word(const struct objects *objects, uint32_t block,
                                              uint64_t position) {
    const struct object_shape *shape = objects_shape_of(objects, block);
    if (!shape)
        return (struct object_word){.meaning = WORD_MAY_HOLD};
    if (position < shape->skipped || position >= objects->blocks[block].used_words)
        return (struct object_word){.meaning = WORD_HOLDS_NOTHING};
    uint32_t at = (uint32_t)position - shape->skipped;
    if (at < shape->count)
        return shape->words[at];
    if (!shape->period)
        return (struct object_word){.meaning = WORD_HOLDS_NOTHING};
    return shape->words[shape->count - shape->period + (at - shape->count) % shape->period];
}
