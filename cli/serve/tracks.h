/* tracks.h: what `serve` remembers of each process that it has seen: a few of its looks, from the
 * first on. They show growth while nothing is saved, and after the process has ended. */
#pragma once
#include "cli/serve/reading.h"
#include "report/findings/looks.h"

enum { TRACK_LOOKS = 5 };

struct track {
    struct reading looks[TRACK_LOOKS]; /* the oldest first. Their strings are the track's */
    size_t count;
    char *command, *directory;
    bool has_ended;
    bool is_of_last_look; /* at which any process ran */
};

/* The oldest first. Empty when zeroed. */
struct tracks {
    struct track *items;
    size_t count, capacity;
};

/* Copies the readings of a look. A track that has none among them has ended. */
void tracks_add(struct tracks *tracks, const struct readings *readings);
void tracks_release(struct tracks *tracks);
/* The latest of that pid, or NULL. */
const struct track *tracks_find(const struct tracks *tracks, int64_t pid);
/* The looks of that process, or with a pid of 0 of all: its saved snapshots, and then ours. */
struct family_looks tracks_looks(const struct tracks *tracks, int pid);
