/* folding.h: keeps the memory that stacks take within a limit.
 *
 *     if (folding_is_due(model, limit)) {
 *         uint32_t *numbers = folding_begin(model);
 *         numbers[path] = 1, for each path that is held outside the model;
 *         struct stable_array old_paths = folding_finish(model, limit, numbers);
 *         path = numbers[path], for each of those; free(numbers);
 *     }
 *
 * The numbers of sites and of stacks that hold no live block are void afterwards. */
#pragma once
#include "collector/model/model.h"

/* What a snapshot of the stacks takes while it is written. */
size_t folding_snapshot_bytes(const struct model *model);
/* What the stacks take now, plus folding_snapshot_bytes. */
size_t folding_bytes(const struct model *model);
/* It first tries whether a purge of the sites is enough, which loses nothing. */
bool folding_is_due(struct model *model, size_t limit_bytes);
uint32_t *folding_begin(struct model *model);
struct stable_array folding_finish(struct model *model, size_t limit_bytes, uint32_t *numbers);

uint32_t folding_admit_when_full(struct model *model, uint32_t path);

/* The path under which a block that is allocated at `path` must be counted. */
static inline uint32_t folding_admit(struct model *model, uint32_t path) {
    return LIKELY(!model->folding.is_full) ? path : folding_admit_when_full(model, path);
}
