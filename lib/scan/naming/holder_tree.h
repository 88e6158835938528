/* holder_tree.h: sums the blocks' paths up as a snapshot's holders and holdings. */
#pragma once
#include "scan/naming/best_paths.h"

/* It uses up the labels of `paths`. */
void holder_tree_build(const struct namer *namer, const struct named_root *roots,
                       struct best_paths *paths, struct snapshot *snapshot);
