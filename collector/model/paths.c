#include "collector/model/paths.h"
#include "snapshot/languages.h"

enum { USERS_LINES = 2 }; /* that a fold keeps */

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

uint32_t paths_find_or_add(struct paths *paths, struct path path) {
    uint32_t caller = path.caller;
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

uint32_t paths_extend(struct paths *paths, uint32_t caller, uint64_t address,
                      const struct loaded_module *module) {
    if (module && module->is_shim)
        return caller;
    struct location location = {.offset = address};
    if (module)
        location = (struct location){.offset = address - module->bias, .file = module->file};
    return paths_find_or_add(paths, (struct path){caller, location_id(paths, location)});
}

void paths_mark_evaluator(struct paths *paths, uint32_t path) {
    if (path >= STACK_FIRST_ID)
        ((struct location *)paths_location(paths, paths_at(paths, path)->location))
            ->is_in_evaluator = true;
}

uint32_t paths_add_line(struct paths *paths, const struct source_line *line) {
    *(struct location *)stable_array_add(&paths->locations, sizeof(struct location)) =
        (struct location){.line = line,
                          .is_line = true,
                          .is_users = line->file && language_author_of_file(
                                                        line->language, line->file) == AUTHOR_USER};
    paths->has_users_lines |= paths_location(paths, paths->locations.count - 1)->is_users;
    return paths->locations.count - 1;
}

static uint32_t gap_location(struct paths *paths) {
    static const struct source_line gap = {.function = "(folded)"};
    if (!paths->gap)
        paths->gap = paths_add_line(paths, &gap) + 1;
    return paths->gap - 1;
}

/* Appends to the `count` innermost locations the user's next lines in `rest`. Returns the new
 * count. */
static uint32_t keep_users_lines(struct paths *paths, uint32_t rest, uint32_t *locations,
                                 uint32_t count) {
    unsigned kept = 0;
    for (uint32_t i = 0; i < count; i++)
        kept += paths_location(paths, locations[i])->is_users;
    bool has_gap = false;
    for (; kept < USERS_LINES && rest >= STACK_FIRST_ID; rest = paths_at(paths, rest)->caller) {
        uint32_t location = paths_at(paths, rest)->location;
        if (!paths_location(paths, location)->is_users) {
            has_gap = true;
            continue;
        }
        if (has_gap)
            locations[count++] = gap_location(paths);
        locations[count++] = location;
        has_gap = false;
        kept++;
    }
    return count;
}

uint32_t paths_fold(struct paths *paths, uint32_t path, uint32_t depth) {
    uint32_t locations[FOLD_DEPTH_LIMIT + 2 * USERS_LINES];
    uint32_t count = 0;
    uint32_t rest = path;
    for (; count < depth && count < FOLD_DEPTH_LIMIT && rest >= STACK_FIRST_ID;
         rest = paths_at(paths, rest)->caller)
        locations[count++] = paths_at(paths, rest)->location;
    if (rest < STACK_FIRST_ID)
        return path;
    if (paths->has_users_lines)
        count = keep_users_lines(paths, rest, locations, count);
    uint32_t folded = STACK_FOLDED;
    while (count)
        folded = paths_find_or_add(paths, (struct path){folded, locations[--count]});
    return folded;
}

/* A caller always has a lower number than its callee. */
struct stable_array paths_keep_only(struct paths *paths, uint32_t *numbers) {
    uint32_t end = paths_end(paths);
    for (uint32_t path = end; path-- > STACK_FIRST_ID;)
        if (numbers[path])
            numbers[paths_at(paths, path)->caller] = 1;
    struct stable_array old = paths->list;
    paths->list = (struct stable_array){0};
    index_release(&paths->by_caller);
    for (uint32_t path = 0; path < end; path++) {
        if (path >= STACK_FIRST_ID && numbers[path]) {
            const struct path *kept = paths_in(&old, path);
            numbers[path] =
                paths_find_or_add(paths, (struct path){numbers[kept->caller], kept->location});
        } else {
            numbers[path] = path;
        }
    }
    return old;
}

size_t paths_bytes(const struct paths *paths) {
    return paths->list.count * sizeof(struct path) + index_bytes(&paths->by_caller);
}

void paths_release(struct paths *paths) {
    stable_array_release(&paths->list);
    stable_array_release(&paths->locations);
    index_release(&paths->by_caller);
    index_release(&paths->location_index);
}
