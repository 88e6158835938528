#include "collector/output/snapshot_files.h"
#include "snapshot/massif_write.h"
#include "snapshot/snap.h"

#include <pthread.h>
#include <stdio.h>

struct pair {
    const struct snapshot *snapshot; /* may be NULL */
    struct buffer snap, massif;
};

void snapshot_files_name(uint32_t number, char name[SNAPSHOT_NAME_BYTES]) {
    snprintf(name, SNAPSHOT_NAME_BYTES, "%04u", number);
}

static void *encode_pair(void *argument) {
    struct pair *pair = argument;
    if (pair->snapshot) {
        snap_encode(pair->snapshot, &pair->snap);
        massif_write(pair->snapshot, &pair->massif);
    }
    return NULL;
}

static bool write_pair(struct output_dir *dir, struct pair *pair, struct error *err) {
    const char *name = pair->snapshot ? pair->snapshot->texts[TEXT_NAME] : NULL;
    bool ok = !name || (output_dir_write(dir, name, "snap", &pair->snap, err) &&
                        output_dir_write(dir, name, "massif", &pair->massif, err));
    VEC_FREE(pair->snap);
    VEC_FREE(pair->massif);
    return ok;
}

/* The snapshot itself goes last, so that whoever sees it finds the others as fresh. */
bool snapshot_files_write(struct output_dir *dir, const struct capture *capture,
                          const struct snapshot *latest_peak, struct error *err) {
    enum { STACKS_WORTH_A_THREAD = 2000 };
    if (!output_dir_open(dir, err))
        return false;
    struct pair peak = {capture->peak}, now = {capture->now};
    pthread_t thread;
    bool has_thread = capture->peak && capture->peak->stacks.count > STACKS_WORTH_A_THREAD &&
                      !pthread_create(&thread, NULL, encode_pair, &peak);
    struct buffer timeline = {0};
    massif_write_timeline(capture->now, latest_peak, &timeline);
    encode_pair(&now);
    if (has_thread)
        pthread_join(thread, NULL);
    else
        encode_pair(&peak);
    bool others_ok =
        write_pair(dir, &peak, err) && output_dir_write(dir, "timeline", "massif", &timeline, err);
    VEC_FREE(timeline);
    return write_pair(dir, &now, err) && others_ok;
}

void snapshot_files_remove(struct output_dir *dir, uint32_t number) {
    char name[SNAPSHOT_NAME_BYTES];
    snapshot_files_name(number, name);
    output_dir_remove(dir, name, "massif");
    output_dir_remove(dir, name, "snap");
}
