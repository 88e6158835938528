/* source_kinds.h: what source.c needs from the reader of each kind. */
#pragma once
#include "sources/source.h"

struct place_list {
    struct place *items;
    size_t count, capacity;
};

/* The entry's strings are copied into the source. */
struct entry source_entry_for(struct source *source, const struct snapshot *snapshot);
/* Takes the command and the warnings of one of its snapshots. */
void source_describe_by(struct source *source, const struct snapshot *snapshot);
bool source_name_matches(const char *name, const char *selector);

/* As source_open, for a file that was found in a directory. */
struct source *source_open_found(struct place file, const struct source_needs *needs,
                                 struct error *err);
/* As source_open, for what must be one process's directory. */
struct source *source_open_directory(struct place directory, struct error *err);

/* The processes' directories in a folder that is not itself one. They live in `home`. */
struct place_list directory_list_inner(struct arena *home, const char *path);
bool directory_list(struct source *source, struct error *err);
/* Reads a .snap file, or a .massif file that has none beside it. */
struct snapshot *directory_load(struct place file, bool head_only, struct error *err);
/* The newest two numbered ones load even if they have been removed since they were listed. */
struct snapshot *directory_load_entry(const struct source *source, const struct entry *entry,
                                      struct error *err);
void directory_release(struct source *source);

bool family_list(struct source *source, const struct place *directories, size_t count,
                 struct error *err);
struct snapshot *family_load(struct source *source, const struct entry *entry);
int64_t family_origin_unix_ms(const struct source *source);
void family_release(struct source *source);

/* Reads the file at the source's path from start to end. */
bool stream_read(struct source *source, const struct source_needs *needs, struct error *err);
struct snapshot *stream_load(const struct source *source, const struct entry *entry);
void stream_release(struct source *source);
