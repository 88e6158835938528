/* runtimes.h: the interpreters whose frames the shim can read. Each is a folder here, and a row in
 * runtimes.c. The first one that is met is followed, and no other while it stays loaded. */
#pragma once
#include "preload/loader/dynamic.h"
#include "preload/record/recorder.h"
#include "preload/shim.h"

struct runtime {
    enum runtime_id id;
    /* Its function that runs frames, if that module is this interpreter and the settings ask for
     * it. Otherwise an empty range. */
    struct code_range (*find_evaluator)(const struct dynamic_tables *module);
    /* False if it is a version or a build that cannot be read. */
    bool (*start)(const struct dynamic_tables *module);
    /* The id of both stacks together. `native` is that of the stack from the hook's caller out. */
    uint32_t (*add_frames)(struct recorder *recorder, const uintptr_t *hook_frame, uint32_t native);
    /* At a detach: takes our functions out of the interpreter. */
    void (*stop)(void);
    /* After `stop`, or in its place if the interpreter has been unloaded. */
    void (*forget)(bool is_unloaded);
};

void runtimes_examine_module(const void *address);
void runtimes_examine_all(void);
/* At a detach. */
void runtimes_stop(void);
/* The loader is freeing `block`, which may be the interpreter's link_map. */
void runtimes_note_loader_free(const void *block);

COLD void *runtimes_add_cache(struct recorder *recorder, size_t bytes);
/* What a runtime keeps for one thread, which starts zeroed; or NULL. Each runtime's has a size of
 * its own. */
static INLINE void *runtimes_cache(struct recorder *recorder, size_t bytes) {
    if (LIKELY(recorder->runtime_cache && recorder->runtime_cache_bytes == bytes))
        return recorder->runtime_cache;
    return runtimes_add_cache(recorder, bytes);
}
