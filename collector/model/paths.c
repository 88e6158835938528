#include "collector/model/paths.h"

const struct path *paths_at(const struct paths *paths, uint32_t path) {
    return stable_array_at(&paths->list, path - STACK_FIRST_ID, sizeof(struct path));
}

const struct location *paths_location(const struct paths *paths, uint32_t location) {
    return stable_array_at(&paths->locations, location, sizeof(struct location));
}

static uint32_t location_id(struct paths *paths, struct location location) {
    uint64_t hash = hash_mix(location.file, location.offset);
    INDEX_EACH (id, &paths->location_index, hash)
        if (paths_location(paths, id)->offset == location.offset &&
            paths_location(paths, id)->file == location.file)
            return id;
    index_add(&paths->location_index, hash, paths->locations.count);
    *(struct location *)stable_array_add(&paths->locations, sizeof location) = location;
    return paths->locations.count - 1;
}

static bool is_path(const struct paths *paths, uint32_t id, struct path path) {
    return id >= STACK_FIRST_ID && paths_at(paths, id)->caller == path.caller &&
           paths_at(paths, id)->location == path.location;
}

uint32_t paths_extend(struct paths *paths, uint32_t caller, uint64_t address,
                      const struct loaded_module *module) {
    if (module && module->is_shim)
        return caller;
    struct location location = module ? (struct location){address - module->bias, module->file}
                                      : (struct location){address, 0};
    struct path path = {caller, location_id(paths, location)};
    /* Most paths are added straight after their caller, and those need no entry in the index. */
    uint32_t next = paths->list.count + STACK_FIRST_ID;
    if (caller + 1 != next) {
        if (is_path(paths, caller + 1, path))
            return caller + 1;
        uint64_t hash = hash_mix(caller, path.location);
        INDEX_EACH (id, &paths->by_caller, hash)
            if (is_path(paths, id, path))
                return id;
        index_add(&paths->by_caller, hash, next);
    }
    *(struct path *)stable_array_add(&paths->list, sizeof path) = path;
    return next;
}

void paths_release(struct paths *paths) {
    stable_array_release(&paths->list);
    stable_array_release(&paths->locations);
    index_release(&paths->by_caller);
    index_release(&paths->location_index);
}
