/* paths.h: every call path of the process, as a tree of code locations. What has been added never
 * changes or moves, so the writer thread may read the part that it was told of. Dropping paths
 * makes a new list. Empty when zeroed.
 */
#pragma once
#include "base/index.h"
#include "base/stable_array.h"
#include "collector/model/modules.h"
#include "protocol/records.h"

struct source_line {
    const char *function, *file;
    uint32_t number;
    uint8_t language; /* an enum language */
};

/* A return address, in a form that outlasts the unloading of its module; or a line of interpreted
 * code. */
struct location {
    union {
        uint64_t offset; /* the address itself, outside any module */
        const struct source_line *line;
    };
    uint32_t file; /* of its module, from 1; 0 is none */
    bool is_line;
    bool is_users;        /* a line, in the user's own code by its file's name */
    bool is_in_evaluator; /* the function that runs an interpreter's frames. Main thread only */
};

enum { FOLD_DEPTH_LIMIT = 8 };

/* The paths below STACK_FIRST_ID are the empty ones, as in a ring. */
struct path {
    uint32_t caller, location;
};

struct paths {
    struct stable_array list, locations;
    struct index by_caller, location_index;
    bool has_users_lines;
    uint32_t gap; /* from 1: the location that stands for frames which a fold has left out */
};

/* The path that `caller` makes with one more return address, which is in `module` unless that is
 * NULL. The shim's frames are left out. */
uint32_t paths_extend(struct paths *paths, uint32_t caller, uint64_t address,
                      const struct loaded_module *module);
/* Marks the location of the path's innermost frame. */
void paths_mark_evaluator(struct paths *paths, uint32_t path);
/* Returns its location. `line` is borrowed. */
uint32_t paths_add_line(struct paths *paths, const struct source_line *line);
uint32_t paths_find_or_add(struct paths *paths, struct path path);
/* The path of the innermost `depth` return addresses, and then of the innermost lines of the user's
 * own interpreted code, marked as folded; or `path` if it has no more. */
uint32_t paths_fold(struct paths *paths, uint32_t path, uint32_t depth);
/* Keeps the paths for which `numbers` is not 0, and their callers, and fills in their new numbers.
 * Returns the old list, which the caller releases once no thread reads it. */
struct stable_array paths_keep_only(struct paths *paths, uint32_t *numbers);
size_t paths_bytes(const struct paths *paths);

static inline const struct path *paths_in(const struct stable_array *list, uint32_t path) {
    return stable_array_at(list, path - STACK_FIRST_ID, sizeof(struct path));
}

static inline const struct path *paths_at(const struct paths *paths, uint32_t path) {
    return paths_in(&paths->list, path);
}

/* One more than the highest number of a path. */
static inline uint32_t paths_end(const struct paths *paths) {
    return paths->list.count + STACK_FIRST_ID;
}

const struct location *paths_location(const struct paths *paths, uint32_t location);
void paths_release(struct paths *paths);
