#include "collector/model/thread_starts.h"

#include <unistd.h>

/* Addresses come again, so only arguments that count up reach this. All is then forgotten. */
enum { START_LIMIT = 1 << 18 };

struct thread_start {
    uint64_t key, serial;
    uint32_t stack;
};

static uint64_t key_of_descriptor(struct thread_signs signs) {
    return hash_mix(0, signs.descriptor / (uint64_t)getpagesize());
}

static uint64_t key_of_call(struct thread_signs signs) {
    return hash_mix(hash_mix(0, signs.routine), signs.argument);
}

static struct thread_start *find(const struct thread_starts *starts, uint64_t key) {
    INDEX_EACH (id, &starts->index, key)
        if (starts->list.items[id].key == key)
            return &starts->list.items[id];
    return NULL;
}

void thread_starts_add(struct thread_starts *starts, struct thread_signs signs, uint32_t stack) {
    if (starts->list.count == START_LIMIT)
        thread_starts_release(starts);
    struct thread_start added = {.key = signs.descriptor ? key_of_descriptor(signs)
                                                         : key_of_call(signs),
                                 .serial = ++starts->count,
                                 .stack = stack};
    struct thread_start *known = find(starts, added.key);
    if (known) {
        *known = added;
        return;
    }
    index_add(&starts->index, added.key, (uint32_t)starts->list.count);
    VEC_PUSH(starts->list, added);
}

uint32_t thread_starts_find(const struct thread_starts *starts, struct thread_signs signs) {
    const struct thread_start *latest = find(starts, key_of_descriptor(signs));
    const struct thread_start *by_call = find(starts, key_of_call(signs));
    if (by_call && (!latest || by_call->serial > latest->serial))
        latest = by_call;
    return latest ? latest->stack : NO_STARTER;
}

void thread_starts_release(struct thread_starts *starts) {
    VEC_FREE(starts->list);
    index_release(&starts->index);
    *starts = (struct thread_starts){0};
}
