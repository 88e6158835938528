#include "base/names.h"

#include <string.h>

#define NO_NAME UINT32_MAX

static uint32_t find(const struct names *names, uint64_t hash, const char *text, size_t length) {
    INDEX_EACH (id, &names->index, hash) {
        const char *known = names->list.items[id];
        if (strnlen(known, length + 1) == length && !memcmp(known, text, length))
            return id;
    }
    return NO_NAME;
}

bool names_has(const struct names *names, const char *text) {
    return find(names, hash_bytes(text, strlen(text)), text, strlen(text)) != NO_NAME;
}

uint32_t names_add(struct names *names, struct arena *home, const char *text, size_t length) {
    uint64_t hash = hash_bytes(text, length);
    uint32_t known = find(names, hash, text, length);
    if (known != NO_NAME)
        return known;
    uint32_t id = (uint32_t)names->list.count;
    VEC_PUSH(names->list, arena_strndup(home, text, length));
    index_add(&names->index, hash, id);
    return id;
}

uint32_t names_id(struct names *names, struct arena *home, const char *text) {
    return names_add(names, home, text, strlen(text));
}

const char *names_text(const struct names *names, size_t id) {
    return names->list.items[id];
}

const char *names_intern(struct names *names, struct arena *home, const char *text) {
    if (!text)
        return NULL;
    uint32_t id = names_id(names, home, text);
    return names->list.items[id];
}

void names_release(struct names *names) {
    VEC_FREE(names->list);
    index_release(&names->index);
}
