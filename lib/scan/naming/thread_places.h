/* thread_places.h: what the threads of a process have where: frames, local variables and
 * thread-local storage. */
#pragma once
#include "scan/naming/namer.h"

/* Memory that has one name. */
struct place {
    uint64_t start, end;
    uint32_t holder;
    enum root_rank rank;
    const char *variable;    /* if it is a local one */
    struct type *type;       /* NULL if it is not known */
    uint64_t offset;         /* of `start` in the variable */
    size_t thread;           /* of a frame */
    uint32_t distance;       /* of a variable from the outermost frame */
    bool has_offsets;        /* offsets in it are worth showing, where there is no type */
    struct image *tls_image; /* if it is a module's TLS block, whose variables name it instead */
};

/* Empty when zeroed. */
struct thread_places {
    struct spans variables, frames, stacks; /* of places; the finest that has an address names it */
    VEC(struct thread_place {
        uint32_t holder;                /* of its registers */
        VEC(struct place) in_registers; /* variables, with their values in `start` */
    })
    threads;
    struct arena arena;
};

void thread_places_list(struct thread_places *places, const struct namer *namer);
/* The place of a root that has that value. False if it is not a thread's. */
bool thread_places_find(const struct thread_places *places, uint64_t root_place, uint64_t value,
                        struct place *found);
void thread_places_release(struct thread_places *places);
