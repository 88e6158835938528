/* best_paths.h: gives every block one path from a root, and a shape. */
#pragma once
#include "scan/naming/block_paths.h"
#include "scan/naming/root_names.h"

/* `reaches` is as reach_count gives it. It sets the ownership of the graph's edges, and adds the
 * roots of lost blocks to `namer->images->names`. */
struct best_paths best_paths_find(const struct namer *namer, const struct named_root *roots,
                                  const uint8_t *reaches);
void best_paths_release(struct best_paths *paths);
