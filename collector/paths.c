#include "collector/paths.h"

#include "base/index.h"
#include "base/stable_array.h"
#include "collector/modules.h"

static struct stable_array paths, places;
static struct index path_index, place_index;

const struct path *paths_at(uint32_t path) {
    return stable_array_at(&paths, path - STACK_FIRST_ID, sizeof(struct path));
}

const struct place *paths_place(uint32_t place) {
    return stable_array_at(&places, place, sizeof(struct place));
}

uint32_t paths_count(void) {
    return paths.count;
}

uint32_t paths_place_count(void) {
    return places.count;
}

static uint32_t place_id(struct place place) {
    uint64_t hash = hash_mix(place.module, place.offset);
    INDEX_EACH (id, &place_index, hash)
        if (paths_place(id)->offset == place.offset && paths_place(id)->module == place.module)
            return id;
    index_add(&place_index, hash, places.count);
    *(struct place *)stable_array_add(&places, sizeof place) = place;
    return places.count - 1;
}

uint32_t paths_extend(uint32_t caller, uint64_t address, bool is_in_module) {
    const struct loaded_module *loaded = is_in_module ? modules_find(address - 1) : NULL;
    if (loaded && loaded->role == MODULE_SHIM)
        return caller;
    struct path path = {caller,
                        place_id(loaded ? (struct place){address - loaded->bias, loaded->module}
                                        : (struct place){address, 0})};
    /* Most paths are added straight after their caller, and those need no place in the index. */
    uint32_t next = paths.count + STACK_FIRST_ID;
    if (caller + 1 == next) {
        *(struct path *)stable_array_add(&paths, sizeof path) = path;
        return next;
    }
    if (caller + 1 >= STACK_FIRST_ID && paths_at(caller + 1)->caller == caller &&
        paths_at(caller + 1)->place == path.place)
        return caller + 1;
    uint64_t hash = hash_mix(caller, path.place);
    INDEX_EACH (id, &path_index, hash)
        if (paths_at(id)->caller == caller && paths_at(id)->place == path.place)
            return id;
    index_add(&path_index, hash, next);
    *(struct path *)stable_array_add(&paths, sizeof path) = path;
    return next;
}
