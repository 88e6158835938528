/* snapshot_files.h: writes a named capture as its .snap and .massif files, with the peak's and the
 * timeline's. Writer thread only. */
#pragma once
#include "collector/output/capture.h"
#include "collector/output/output_dir.h"

enum { SNAPSHOT_NAME_BYTES = 16 };
void snapshot_files_name(uint32_t number, char name[SNAPSHOT_NAME_BYTES]);

/* `latest_peak` gives the timeline its tree at the peak; it may be NULL. */
bool snapshot_files_write(struct output_dir *dir, const struct capture *capture,
                          const struct snapshot *latest_peak, struct error *err);
void snapshot_files_remove(struct output_dir *dir, uint32_t number);
