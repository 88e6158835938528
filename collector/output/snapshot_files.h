/* snapshot_files.h: writes a named capture as its .snap and .massif files, with the peak's and the
 * timeline's. Writer thread only. */
#pragma once
#include "collector/output/disk_limit.h"
#include "collector/output/naming.h"
#include "formats/massif_write.h"

/* Writes a capture that `naming` has filled, and the timeline. `peak_tree` is kept between calls:
 * it is replaced if the capture has a peak. Unless `snap` is empty, it is taken for the .snap. */
bool snapshot_files_write(struct output_dir *dir, struct disk_limit *limit,
                          const struct naming *naming, const struct capture *capture,
                          struct buffer *snap, struct massif_tree *peak_tree, struct error *err);
