/* source_kinds.h: what source_open.c and the readers (directory.c, family.c, stream.c) need from
 * each other. source.c must not include it, as it includes source.h. */
#pragma once
#include "sources/source.h"

struct place_list {
    struct place *items;
    size_t count, capacity;
};

/* As source_open, for a file that was found in a directory. */
struct source *source_open_found(struct place file, const struct source_needs *needs,
                                 struct error *err);
/* As source_open, for what must be one process's directory. */
struct source *source_open_directory(struct place directory, struct error *err);

/* The processes' directories in a folder that is not itself one. They live in `home`. */
struct place_list directory_list_inner(struct arena *home, const char *path);
/* directory_list, family_list and stream_read each fill in a new source: its kind, entries,
 * `reader` and `state`. */
bool directory_list(struct source *source, struct error *err);
/* Facts about the process whose directory a source is, from its latest snapshot. */
struct directory_process {
    int64_t pid, run_id, started_unix_ms, forked_ms;
    enum ending ending;
};
struct directory_process directory_process_of(const struct source *source);
/* Reads a .snap file, or a .massif file that has none beside it. */
struct snapshot *directory_load(struct place file, bool head_only, struct error *err);

bool family_list(struct source *source, const struct place *directories, size_t count,
                 struct error *err);
int64_t family_origin_unix_ms(const struct source *source);

/* Reads the file at the source's path from start to end. If it `is_found`, and so was not named by
 * our user, it must be a regular one. */
bool stream_read(struct source *source, bool is_found, const struct source_needs *needs,
                 struct error *err);
