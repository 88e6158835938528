#include "cli/serve/tracks.h"

#include "formats/snap.h"

#include <string.h>

enum { ENDED_LIMIT = 256, SNAP_LIMIT_BYTES = 128 << 20 };

static void release_track(struct track *track) {
    for (size_t i = 0; i < track->count; i++)
        VEC_FREE(track->looks[i].snap);
    free(track->command);
    free(track->directory);
}

/* Of those between the first and the last, the one that is nearest to its neighbours. */
static void drop_look(struct track *track) {
    struct reading *looks = track->looks;
    size_t nearest = 1;
    for (size_t i = 2; i + 1 < track->count; i++)
        if (looks[i + 1].member.time_ms - looks[i - 1].member.time_ms <
            looks[nearest + 1].member.time_ms - looks[nearest - 1].member.time_ms)
            nearest = i;
    VEC_FREE(looks[nearest].snap);
    track->count--;
    memmove(looks + nearest, looks + nearest + 1, (track->count - nearest) * sizeof *looks);
}

static struct track *track_of(struct tracks *tracks, const struct reading *reading) {
    VEC_EACH (track, *tracks)
        if (track->looks->member.pid == reading->member.pid && !track->has_ended &&
            (!reading->has_figures || track->looks->member.run_id == reading->member.run_id))
            return track;
    if (!reading->has_figures)
        return NULL;
    VEC_PUSH(*tracks, (struct track){.command = must_strdup(reading->member.command),
                                     .directory = must_strdup(reading->member.directory)});
    return &tracks->items[tracks->count - 1];
}

static void add_look(struct track *track, const struct reading *reading) {
    if (track->count == TRACK_LOOKS)
        drop_look(track);
    struct reading *look = &track->looks[track->count++];
    *look = *reading;
    look->member.command = track->command;
    look->member.directory = track->directory;
    look->snap = (struct buffer){0};
    buffer_add(&look->snap, reading->snap.items, reading->snap.count);
}

/* The youngest are kept whole. Past the limit, a track keeps only its ends, and an ended one goes.
 */
static void keep_within_limits(struct tracks *tracks) {
    size_t bytes = 0, ended = 0;
    for (size_t at = tracks->count; at--;) {
        struct track *track = &tracks->items[at];
        while (bytes > SNAP_LIMIT_BYTES && track->count > 2)
            drop_look(track);
        ended += !track->is_of_last_look;
        if (!track->is_of_last_look && (ended > ENDED_LIMIT || bytes > SNAP_LIMIT_BYTES)) {
            release_track(track);
            VEC_REMOVE(*tracks, at);
            continue;
        }
        for (size_t i = 0; i < track->count; i++)
            bytes += track->looks[i].snap.count;
    }
}

void tracks_add(struct tracks *tracks, const struct readings *readings) {
    VEC_EACH (track, *tracks)
        track->is_of_last_look &= !readings->count;
    for (size_t i = readings->count; i--;) {
        struct track *track = track_of(tracks, &readings->items[i]);
        if (track && readings->items[i].has_figures)
            add_look(track, &readings->items[i]);
        if (track)
            track->is_of_last_look = true;
    }
    VEC_EACH (track, *tracks)
        track->has_ended = !readings->count || !track->is_of_last_look;
    keep_within_limits(tracks);
}

void tracks_release(struct tracks *tracks) {
    VEC_EACH (track, *tracks)
        release_track(track);
    VEC_FREE(*tracks);
}

const struct track *tracks_find(const struct tracks *tracks, int64_t pid) {
    for (size_t at = tracks->count; at--;)
        if (tracks->items[at].looks->member.pid == pid)
            return &tracks->items[at];
    return NULL;
}

static struct looks looks_of(const struct track *track, size_t saved_count) {
    struct looks looks = {.has_ended = track->has_ended};
    if (*track->directory)
        looks_read_past(&looks, (struct place){track->directory, track->looks->pin}, saved_count);
    size_t first = looks.count > 2 ? track->count - 1 : 0;
    for (const struct reading *look = track->looks + first; look < track->looks + track->count;
         look++) {
        if (looks.count && (double)look->member.time_ms <= looks.items[looks.count - 1].time)
            continue;
        struct snapshot *snapshot =
            snap_decode(look->snap.items, look->snap.count, false, &(struct error){0});
        if (!snapshot)
            continue;
        snapshot_set(snapshot, FACT_PID, look->member.pid);
        snapshot_set_text(snapshot, TEXT_NAME,
                          look + 1 == track->looks + track->count ? "now" : "first look");
        looks_add(&looks, sheet_new(snapshot, NULL), (double)look->member.time_ms);
    }
    return looks;
}

struct family_looks tracks_looks(const struct tracks *tracks, int pid) {
    enum { MOST_ENDED = 8 };
    struct family_looks family = {.is_hurried = true};
    size_t ended_to_skip = 0;
    VEC_EACH (track, *tracks)
        ended_to_skip += !track->is_of_last_look;
    ended_to_skip = ended_to_skip > MOST_ENDED && !pid ? ended_to_skip - MOST_ENDED : 0;
    VEC_EACH (track, *tracks) {
        if (pid && track != tracks_find(tracks, pid))
            continue;
        if (!track->is_of_last_look && ended_to_skip) {
            ended_to_skip--;
        } else if (family.count == PROCESS_LIMIT) {
            family.left_out++;
        } else {
            struct looks looks = looks_of(track, FAMILY_LOOKS - 1);
            if (looks.count)
                VEC_PUSH(family, looks);
        }
    }
    return family;
}
