#include "collector/output/snapshot_files.h"

#include "base/cores.h"

#include <pthread.h>
#include <sched.h>

struct pair {
    struct named_snapshot named; /* its snapshot may be NULL */
    struct massif_tree tree;
    struct buffer snap, massif;
};

static void encode_massif(struct pair *pair) {
    struct arena arena = {0};
    pair->tree =
        massif_tree_for_directory(pair->named.snapshot, naming_call_tree(&pair->named, &arena));
    arena_release(&arena);
    massif_write_with(pair->named.snapshot, &pair->tree, &pair->massif);
}

/* All but the present's .snap, which takes about as long. */
static void encode_others(struct pair *now) {
    struct pair *peak = now + 1;
    encode_massif(now);
    VEC_FREE(now->tree.text);
    if (peak->named.snapshot) {
        naming_encode(&peak->named, &peak->snap);
        encode_massif(peak);
    }
}

struct helper {
    struct pair *pairs;
    int starters_core;
};

static void *help(void *argument) {
    const struct helper *helper = argument;
    cores_leave(helper->starters_core);
    encode_others(helper->pairs);
    return NULL;
}

static bool write_pair(struct output_dir *dir, struct pair *pair, struct error *err) {
    if (!pair->named.snapshot)
        return true;
    const char *name = pair->named.snapshot->texts[TEXT_NAME];
    bool ok = output_dir_write(dir, name, "snap", &pair->snap, err);
    if (ok)
        ok = output_dir_write(dir, name, "massif", &pair->massif, err);
    VEC_FREE(pair->snap);
    VEC_FREE(pair->massif);
    return ok;
}

static struct disk_use room_for(const struct pair pairs[2], const struct buffer *timeline) {
    struct disk_use use = {.bytes = 2 * disk_bytes_for(1)}; /* the directory and its log */
    use.bytes += disk_bytes_for((int64_t)timeline->count);
    for (int i = 0; i < 2; i++)
        use.bytes += disk_bytes_for((int64_t)pairs[i].snap.count) +
                     disk_bytes_for((int64_t)pairs[i].massif.count);
    return use;
}

/* The snapshot itself goes last, so that whoever sees it finds the others as fresh. */
bool snapshot_files_write(struct output_dir *dir, struct disk_limit *limit,
                          const struct naming *naming, const struct capture *capture,
                          struct buffer *snap, struct massif_tree *peak_tree, struct error *err) {
    enum { STACKS_WORTH_A_THREAD = 2000 };
    if (!output_dir_open(dir, err))
        return false;
    struct pair pairs[] = {{.named = {.naming = naming,
                                      .paths = &capture->paths,
                                      .snapshot = capture->now,
                                      .stacks = &capture->now_stacks}},
                           {.named = {.naming = naming,
                                      .paths = &capture->paths,
                                      .snapshot = capture->peak,
                                      .stacks = &capture->peak_stacks}}};
    struct pair *now = pairs, *peak = pairs + 1;
    pthread_t thread;
    struct helper helper = {pairs, sched_getcpu()};
    bool has_thread =
        capture->now->stacks.count + capture->now_stacks.packed_count > STACKS_WORTH_A_THREAD &&
        !pthread_create(&thread, NULL, help, &helper);
    now->snap = *snap;
    *snap = (struct buffer){0};
    if (!now->snap.count)
        naming_encode(&now->named, &now->snap);
    if (has_thread)
        pthread_join(thread, NULL);
    else
        encode_others(pairs);
    if (capture->peak) {
        VEC_FREE(peak_tree->text);
        *peak_tree = peak->tree;
    }
    struct buffer timeline = {0};
    massif_write_timeline(capture->now, peak_tree, capture->is_short_lived || limit->bytes,
                          &timeline);
    disk_limit_begin(limit, room_for(pairs, &timeline));
    bool others_ok = write_pair(dir, peak, err);
    if (others_ok)
        others_ok = output_dir_write(dir, "timeline", "massif", &timeline, err);
    VEC_FREE(timeline);
    bool ok = write_pair(dir, now, err) && others_ok;
    disk_limit_end(limit);
    return ok;
}
