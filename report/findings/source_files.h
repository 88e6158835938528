/* source_files.h: finds and reads the source files that frames name. The names come from the traced
 * program, so a file is read only if it looks like source, and that program's owner may read it. */
#pragma once
#include "report/findings/findings.h"

#include <sys/types.h>

/* Zeroed, it looks for files where their names say, for our own user. */
struct source_files {
    const char *const *folders; /* to which source has been moved */
    size_t folder_count;
    int pid;         /* if not 0, files are looked for under that process's root */
    bool is_foreign; /* the names are those of `owner`, who is not us */
    uid_t owner;
    VEC(struct source_file *) known;
    struct arena arena;
};

struct source_file {
    const char *name;
    const char **lines; /* counted from 0, with tabs expanded; NULL if it was not found */
    size_t line_count;
    int64_t modified_ms;
};

/* Never NULL. */
const struct source_file *source_files_find(struct source_files *files, const char *name);
/* Whether the file changed after the frame's code was built or loaded. */
bool source_file_is_newer(const struct source_file *file, const struct snapshot *snapshot,
                          const struct frame *frame);
void source_files_release(struct source_files *files);

struct quoted_line {
    const char *file, *text; /* `text` is NULL if there is none to show */
    uint32_t number;
    bool is_newer;
};
/* The line that made the finding's memory; or, with no frames, the one that declares its root. */
struct quoted_line source_files_line_of(struct source_files *files, const struct finding *finding);
