/* runtimes.h: the interpreters and JITs that a process may have, and what its user must do to see
 * their frames. Each is a file here, and a row in runtimes.c. */
#pragma once
#include "base/buffer.h"
#include "protocol/process_block.h"
#include "protocol/settings.h"
#include "remote/remote.h"
#include "snapshot/languages.h"
#include "snapshot/snapshot.h"

/* What a row may go by. */
struct runtime_facts {
    bool is_present;
    bool has_option;                /* it was started with one of the row's `options` */
    struct interpreter_state state; /* zeroed unless the shim has met this runtime */
    const struct settings *settings;
    bool has_perf_map;
};

/* What does not apply to a runtime is left zeroed. */
struct runtime {
    const char *title;
    const char *const *modules; /* globs of the names of its files */
    const char *const *options; /* texts to look for in its environment and its command line */
    /* Of an interpreter that the shim can follow: */
    enum runtime_id id;
    enum language language;
    const char *further_lines; /* stands for all its lines past the limit on them */
    const char *(*note)(const struct runtime_facts *facts); /* advice for a snapshot, or NULL */
    /* Whose a file is, by what lies round it under that root; 0 if its name must decide. */
    enum frame_author (*find_author)(int root_fd, const char *file);
    const char *hiding_option; /* with which it takes no block from malloc */
    /* Of a JIT: says how to get its functions' names, and returns true, if they are missing. */
    bool (*advise_on_names)(const struct runtime_facts *facts, struct snapshot *snapshot);
};

/* What a process was started with. The sets have a bit for each row. */
struct runtimes {
    uint32_t present, with_option, with_hiding_option;
    int64_t began_unix_ms; /* of the process; a perf map that is older is another's */
};

struct runtimes runtimes_read(const struct remote *remote);
/* The row of that interpreter; NULL if `id` is none. */
const struct runtime *runtimes_find(uint64_t id);
/* As a row's find_author. `root_fd` is -1 for our own root. */
enum frame_author runtimes_find_author(enum language language, int root_fd, const char *file);
/* The option by which a runtime's blocks are out of sight, or NULL. */
const char *runtimes_hiding_option(const struct runtimes *runtimes, struct interpreter_state state);
void runtimes_add_notes(const struct runtimes *runtimes, struct interpreter_state state,
                        const struct settings *settings, struct snapshot *snapshot);
/* For a snapshot that has its modules. */
void runtimes_add_jit_note(const struct runtimes *runtimes, bool has_perf_map,
                           struct snapshot *snapshot);
/* A forked child has met what its parent had. */
void runtimes_inherit(volatile struct interpreter_state *child, struct interpreter_state parent);
