#include "symbols/confined_names.h"

#include "formats/snap.h"

static bool find(void *context, struct buffer *snap, struct error *err) {
    const struct confined_names_order *order = context;
    confined_close_others(&order->root_fd, 1);
    if (!confined_lock(err))
        return false;
    struct resolver *resolver = resolver_new(order->module, order->file, order->search);
    struct snapshot *names = snapshot_new();
    struct frame place = {.module = snapshot_add_module(names, *order->module),
                          .flags = FRAME_HAS_OFFSET};
    struct frame_list frames = {0};
    VEC_EACH (offset, order->offsets) {
        place.offset = *offset;
        place.address = order->module->bias + *offset;
        frames.count = 0;
        resolver_add_frames(resolver, names, place, &frames);
        snapshot_add_stack(names, frames.items, frames.count);
    }
    snap_encode(names, snap);
    return true; /* the child ends, which frees the rest */
}

struct snapshot *confined_names_find(const struct confined_names_order *order, struct error *err) {
    struct confinement confinement = debug_search_confinement(order->search, *order->rights);
    struct buffer snap = {0};
    struct snapshot *names = NULL;
    if (confined_run(&confinement, find, (void *)order, &snap, err))
        names = snap_decode(snap.items, snap.count, false, err);
    VEC_FREE(snap);
    if (names && names->stacks.count != order->offsets.count) {
        error_format(err, "the process that reads its binaries gave a wrong answer");
        snapshot_free(names);
        return NULL;
    }
    return names;
}
