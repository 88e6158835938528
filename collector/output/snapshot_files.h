/* snapshot_files.h: writes a named capture as its .snap and .massif files, with the peak's and the
 * timeline's. Writer thread only. */
#pragma once
#include "collector/output/naming.h"
#include "collector/output/output_dir.h"
#include "snapshot/massif_write.h"

enum { SNAPSHOT_NAME_BYTES = 16 };

void snapshot_files_name(uint32_t number, char name[SNAPSHOT_NAME_BYTES]);
/* Writes a capture that `naming` has filled, and the timeline. `peak_tree` is kept between calls:
 * it is replaced if the capture has a peak. Unless `snap` is empty, it is taken for the .snap. */
bool snapshot_files_write(struct output_dir *dir, const struct naming *naming,
                          const struct capture *capture, struct buffer *snap,
                          struct massif_tree *peak_tree, struct error *err);
void snapshot_files_remove(struct output_dir *dir, uint32_t number);
