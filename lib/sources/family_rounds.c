#include "sources/family_rounds.h"

#include <sys/param.h>

enum { ROUND_LIMIT = 100 };
/* A round is hollow if it has fewer than this many shots for each that was removed from it. */
enum { SHOTS_PER_THINNED = 3 };

struct shot_list {
    struct shot *items;
    size_t count, capacity;
};

static int by_time(const void *left, const void *right) {
    return ORDER(((const struct shot *)left)->unix_ms, ((const struct shot *)right)->unix_ms);
}

static struct shot_list all_shots_by_time(struct roster *roster) {
    struct shot_list all = {0};
    VEC_EACH (relative, roster->relatives) {
        VEC_EACH (shot, relative->shots) {
            shot->relative = (uint32_t)(relative - roster->relatives.items);
            VEC_PUSH(all, *shot);
        }
    }
    VEC_SORT(all, by_time);
    return all;
}

static void add_round(struct roster *roster, const struct shot *first, const struct shot *end) {
    struct round round = {.first_unix_ms = first->unix_ms,
                          .last_unix_ms = end[-1].unix_ms,
                          .size = (size_t)(end - first),
                          .number = (uint32_t)roster->rounds.count + 1,
                          .is_by_timers = true};
    for (const struct shot *shot = first; shot < end; shot++) {
        if (shot->label)
            round.label = shot->label;
        round.is_by_timers &= shot->is_by_timer;
    }
    VEC_PUSH(roster->rounds, round);
}

static int64_t pause_before_ms(const struct shot *shots, size_t at) {
    return shots[at].unix_ms - shots[at - 1].unix_ms;
}

/* Which shot from `first` to `last` follows the longest pause; of equals, the latest. `first` is
 * not 0. */
static size_t after_longest_pause(const struct shot *shots, size_t first, size_t last) {
    size_t found = last;
    for (size_t at = last; at >= first; at--)
        if (pause_before_ms(shots, at) > pause_before_ms(shots, found))
            found = at;
    return found;
}

/* When the first of the processes of those shots ended; INT64_MAX if none has. */
static int64_t earliest_end_ms(const struct roster *roster, const struct shot *first,
                               const struct shot *end) {
    int64_t earliest = INT64_MAX;
    for (const struct shot *shot = first; shot < end; shot++)
        earliest = MIN(earliest, roster->relatives.items[shot->relative].ended_unix_ms);
    return earliest;
}

/* A round ends before a process would come again, at the longest pause since it came; and before a
 * process that began after one of the round's own had ended. */
static void cut_into_rounds(struct roster *roster) {
    struct shot_list all = all_shots_by_time(roster);
    const struct shot *shots = all.items;
    /* By process: the index after its latest shot so far; or 0. */
    size_t *seen_until = must_calloc(roster->relatives.count, sizeof *seen_until);
    size_t start = 0; /* of the round that is being filled */
    int64_t first_end_ms = INT64_MAX;
    for (size_t at = 0; at < all.count; at++) {
        const struct relative *relative = &roster->relatives.items[shots[at].relative];
        size_t after_previous = seen_until[shots[at].relative];
        bool comes_again = after_previous > start;
        bool is_successor = at > start && relative->began_unix_ms > first_end_ms;
        if (comes_again || is_successor) {
            size_t cut = at;
            if (comes_again)
                cut = after_longest_pause(shots, after_previous, at);
            add_round(roster, shots + start, shots + cut);
            start = cut;
            first_end_ms = earliest_end_ms(roster, shots + cut, shots + at);
        }
        seen_until[shots[at].relative] = at + 1;
        first_end_ms = MIN(first_end_ms, relative->ended_unix_ms);
    }
    if (start < all.count)
        add_round(roster, shots + start, shots + all.count);
    free(seen_until);
    VEC_FREE(all);
}

/* Keeps the fullest round of each stretch of time, the labelled ones, and the last two. */
static void thin_rounds(struct roster *roster) {
    struct round *rounds = roster->rounds.items;
    size_t count = roster->rounds.count;
    if (count <= ROUND_LIMIT)
        return;
    int64_t origin = rounds->last_unix_ms;
    int64_t stretch_ms = (rounds[count - 1].last_unix_ms - origin) / ROUND_LIMIT + 1;
    size_t kept = 1;
    for (size_t at = 1; at < count; at++) {
        const struct round *last = &rounds[kept - 1];
        bool starts_stretch = (rounds[at].last_unix_ms - origin) / stretch_ms >
                              (last->last_unix_ms - origin) / stretch_ms;
        if (at + 2 >= count || rounds[at].label || last->label || starts_stretch)
            rounds[kept++] = rounds[at];
        else if (rounds[at].size > last->size)
            rounds[kept - 1] = rounds[at];
    }
    roster->rounds.count = kept;
}

/* The last numbered shot up to that time; or else the first; or, with none, the latest snapshot. */
static const struct shot *nearest_shot(const struct relative *relative, int64_t unix_ms) {
    if (!relative->shots.count)
        return &relative->last;
    size_t at = 0, after = relative->shots.count;
    while (at + 1 < after) {
        size_t middle = (at + after) / 2;
        if (relative->shots.items[middle].unix_ms <= unix_ms)
            at = middle;
        else
            after = middle;
    }
    return &relative->shots.items[at];
}

const struct shot *relative_shot_in(const struct relative *relative, const struct round *round,
                                    bool *is_in_it) {
    if (!round) {
        *is_in_it = true;
        return &relative->last;
    }
    const struct shot *found = nearest_shot(relative, round->last_unix_ms);
    *is_in_it = found->unix_ms >= round->first_unix_ms && found->unix_ms <= round->last_unix_ms;
    bool lives_through = relative->began_unix_ms <= round->first_unix_ms &&
                         relative->ended_unix_ms > round->last_unix_ms;
    return *is_in_it || lives_through ? found : NULL;
}

/* Whether the process's snapshots of the round's time have been removed, as a gap in their numbers
 * shows. `counted` is the one that stands in. */
static bool is_thinned_at(const struct relative *relative, const struct shot *counted,
                          const struct round *round) {
    if (counted == &relative->last)
        return false;
    if (counted->unix_ms > round->last_unix_ms)
        return counted->number > 1;
    const struct shot *next = counted + 1;
    return next < relative->shots.items + relative->shots.count &&
           next->number > counted->number + 1;
}

/* Each process thins its own snapshots. Where many have, their stand-ins would show a fall that
 * never was. */
static void drop_hollow_rounds(struct roster *roster) {
    size_t kept = 0;
    VEC_EACH (round, roster->rounds) {
        size_t thinned = 0;
        VEC_EACH (relative, roster->relatives) {
            bool is_in_it;
            const struct shot *counted = relative_shot_in(relative, round, &is_in_it);
            thinned += counted && !is_in_it && is_thinned_at(relative, counted, round);
        }
        if (SHOTS_PER_THINNED * thinned <= round->size || round->label)
            roster->rounds.items[kept++] = *round;
    }
    roster->rounds.count = kept;
}

void roster_make_rounds(struct roster *roster) {
    cut_into_rounds(roster);
    drop_hollow_rounds(roster);
    thin_rounds(roster);
}

/* Whether the process lives through `last` with no snapshot in it, and had one in the round before.
 */
static bool is_awaited_in(const struct relative *relative, const struct round *last) {
    bool is_in_it;
    if (!relative_shot_in(relative, last, &is_in_it) || is_in_it)
        return false;
    relative_shot_in(relative, last - 1, &is_in_it);
    return is_in_it;
}

bool roster_last_round_is_partial(const struct roster *roster) {
    const struct round *last = &roster->rounds.items[roster->rounds.count - 1];
    bool is_awaited = false, has_stopped = true;
    VEC_EACH (relative, roster->relatives) {
        is_awaited |= is_awaited_in(relative, last);
        has_stopped &= relative->ended_unix_ms != INT64_MAX;
    }
    return last->is_by_timers && (is_awaited || (has_stopped && last->size < last[-1].size));
}
