/* family_rounds.h: decides which snapshots of several processes stand for one moment.
 *
 * Each process takes its snapshots at its own times. They are put in one order of time, and cut
 * into rounds, in none of which a process comes twice. A round is a snapshot of the family:
 *
 *     master     1      2       3
 *     worker A    1      2 exit
 *     worker B                   1
 *     round     [ 1 ]  [ 2 ]   [ 3 ]
 *
 * A process that lives through a round and has no snapshot in it counts with its last one before,
 * or else with its first. One that has ended does not count. */
#pragma once
#include "base/place.h"
#include "snapshot/kinds.h"

/* A snapshot of one process. */
struct shot {
    const char *file, *label;
    int64_t unix_ms;
    uint32_t number;
    uint32_t relative; /* its process's place in the roster; set by roster_make_rounds */
    bool is_by_timer;
};

/* A process of the family. */
struct relative {
    const char *directory;
    struct pin pin;
    int64_t started_unix_ms; /* where its clock starts, which a forked process inherits */
    int64_t began_unix_ms;   /* when it was started or forked */
    int64_t ended_unix_ms;   /* INT64_MAX while it runs */
    int64_t run_id;
    VEC(struct shot) shots; /* the numbered ones */
    struct shot last;
    enum snapshot_kind last_kind;
};

struct round {
    int64_t first_unix_ms, last_unix_ms;
    size_t size; /* how many shots it has */
    const char *label;
    uint32_t number; /* from 1; rounds that were dropped leave gaps */
    bool is_by_timers;
};

struct roster {
    VEC(struct relative) relatives; /* the youngest first */
    VEC(struct round) rounds;       /* in order of time, as the source's entries are */
    int64_t origin_unix_ms;
};

/* Makes the rounds from the relatives' shots, and keeps those that are worth showing. */
void roster_make_rounds(struct roster *roster);
/* Whether the last round was taken by timers and lacks processes that the one before has: their
 * snapshots are yet to come, or the service was stopping. There must be two rounds or more. */
bool roster_last_round_is_partial(const struct roster *roster);
/* The snapshot that the process counts with in that round, or NULL if it does not count. A NULL
 * `round` asks for its latest. `*is_in_it` is false if the snapshot is from another time. */
const struct shot *relative_shot_in(const struct relative *relative, const struct round *round,
                                    bool *is_in_it);
