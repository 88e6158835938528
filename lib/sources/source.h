/* source.h: whatever holds snapshots: a process's directory, one of its files, a family of such
 * directories, or another tool's file. The kind is told by content. */
#pragma once
#include "base/place.h"
#include "sources/family_members.h"

#include <limits.h>

/* An empty file in a family's folder: MTRACE_DISK has removed ended processes from it. */
#define PRUNED_MARK ".mtrace-pruned"

struct source_entry {
    const char *name, *label;
    enum snapshot_kind kind;
    double time;
    int64_t live_bytes;
    int64_t rss_bytes; /* -1 if unknown */
    size_t position;   /* in the source's entries */
    bool has_tree, has_scan, has_holders, is_of_core;
    bool is_unreadable; /* then it has no figures, and the time of the one before it */
    bool is_peak;       /* in a massif file, the peak is one of the numbered snapshots */
    const char *file;   /* in a directory */
    const char *trigger;
    struct snapshot *unsaved; /* see source_add_present; until it is loaded */
    struct family_members unsaved_members;
    struct raw_tree *tree; /* in a stream, if it was needed */
};

/* What the caller means to do with the snapshots. */
struct source_wishes {
    bool holders; /* so those without any count only when they are named */
    bool scan;    /* so the whole heap of a partial trace is loaded in its place */
    bool asides;  /* so a family's snapshots come with enough of each process to judge it by */
};

/* A stream is read once, so it must be known beforehand which trees will be wanted. */
struct source_needs {
    const char *selectors[2];
    unsigned last_count; /* the last so many that have trees */
    struct source_wishes wishes;
    /* More directories, which make a family with the one that is opened. */
    const char *const *others;
    size_t other_count;
    /* NULL unless a collector named the directories: the opened one's pin, then the others'. */
    const struct pin *pins;
    /* If set, is given each snapshot of the series that has a tree, and takes over the snapshot and
     * its members. */
    void (*visit)(void *context, const struct source_entry *entry, struct snapshot *snapshot,
                  struct family_members *members);
    void *context;
};

enum source_kind { SOURCE_DIRECTORY, SOURCE_SNAP, SOURCE_STREAM, SOURCE_FAMILY };

/* What must be said of every snapshot, because of the folder that the source was found in. */
struct folder_facts {
    bool was_pruned;       /* it has the PRUNED_MARK */
    bool only_scanned;     /* the source is the one process in it that has a scan */
    bool is_family_of_one; /* the source is its only directory, and was named by it */
};

struct source {
    enum source_kind kind;
    const char *path, *time_unit;
    struct pin pin; /* of the folder that it is, or is in */
    struct source_wishes wishes;
    VEC(struct source_entry) entries;   /* in order of time */
    struct snapshot *common;            /* the command, and notes that go for every snapshot */
    const struct source_entry *largest; /* with a tree; stands in for a peak that is not marked */
    const char *damage;                 /* why one of its snapshots cannot be read */
    bool lacks_exit;                    /* a collector is gone, and left no exit snapshot */
    struct folder_facts folder;
    const struct source_reader *reader; /* of its kind; NULL if it has only unsaved snapshots */
    void *state;                        /* that reader's own */
    struct arena arena;
};

/* Whether source_open would find something at `path`. "-" is standard input. */
bool source_exists(const char *path);
/* Whether `path` has our snapshots of a process that was not traced. It never reads another tool's
 * file. */
bool source_is_inspection(const char *path);
/* The path itself, or the only process's directory in it. It fails on a folder of several. */
bool source_of_one_process(const char *path, char found[PATH_MAX], struct error *err);
/* Whether `path` is a folder in which some snapshot has that label. */
bool source_has_label(const char *path, const char *label);
struct source *source_open(const char *path, const struct source_needs *needs, struct error *err);
void source_close(struct source *source);
/* Gives a family's entries their live bytes, which takes loading them all. */
void source_measure(struct source *source);
/* Adds a snapshot that is in no file as the last of the series, by that name, and takes it over,
 * with its members. With a NULL source, it makes one. */
struct source *source_add_present(struct source *source, const char *name,
                                  struct snapshot *snapshot, struct family_members *members);

/* With no selector, the last that has a tree. */
const struct source_entry *source_select(const struct source *source, const char *selector,
                                         struct error *err);
/* The last two of the series, or else the last two there are. */
bool source_select_pair(const struct source *source, const struct source_entry *pair[2],
                        struct error *err);
/* For a snapshot that was taken as the latest: warns if later ones were lost. */
void source_warn_of_lost_end(const struct source *source, struct snapshot *snapshot);
/* The .snap file that was read in place of its .massif file, or NULL. */
const char *source_snap_beside(const struct source *source);
/* Whether a running collector has thinned it out since the source was opened. */
bool source_entry_is_gone(const struct source_entry *entry);
/* The caller frees the result, and releases `*members` unless that is NULL. */
struct snapshot *source_load(struct source *source, const struct source_entry *entry,
                             struct family_members *members, struct error *err);

/* The rest is for the reader of each kind of source. */

struct source_reader {
    /* `*members` starts empty. */
    struct snapshot *(*load)(struct source *source, const struct source_entry *entry,
                             struct family_members *members, struct error *err);
    void (*release)(struct source *source);
};

/* A source with no entries and no reader. */
struct source *source_new(struct place place);
/* The entry's strings are copied into the source. */
struct source_entry source_entry_for(struct source *source, const struct snapshot *snapshot);
/* Takes the command and the warnings of one of the source's snapshots. */
void source_describe_by(struct source *source, const struct snapshot *snapshot);
/* Numbers match whatever zeros they start with. */
bool source_name_matches(const char *name, const char *selector);
