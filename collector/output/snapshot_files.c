#include "collector/output/snapshot_files.h"

#include "base/side_job.h"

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

/* The four files, longest first, which two threads take in turn. */
enum task { SNAP_OF_NOW, MASSIF_OF_NOW, SNAP_OF_PEAK, MASSIF_OF_PEAK, TASK_COUNT };

struct tasks {
    struct pair *now, *peak;
    _Atomic unsigned next; /* a counter; the join publishes the results */
};

static void do_tasks(void *context) {
    struct tasks *tasks = context;
    for (unsigned task; (task = tasks->next++) < TASK_COUNT;) {
        struct pair *pair = task < SNAP_OF_PEAK ? tasks->now : tasks->peak;
        if (!pair->named.snapshot)
            continue;
        if (task == MASSIF_OF_NOW || task == MASSIF_OF_PEAK)
            encode_massif(pair);
        else if (!pair->snap.count) /* else a scan has made it */
            naming_encode(&pair->named, &pair->snap);
    }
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
    now->snap = *snap;
    *snap = (struct buffer){0};
    struct tasks tasks = {.now = now, .peak = peak};
    struct side_job helper = {0};
    if (capture->now->stacks.count + capture->now_stacks.packed_count > STACKS_WORTH_A_THREAD)
        side_job_start(&helper, do_tasks, &tasks);
    do_tasks(&tasks);
    side_job_finish(&helper);
    VEC_FREE(now->tree.text);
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
