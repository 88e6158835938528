/* output_dir.h: the directory that a process's files go to. Any thread may call these. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"
#include "collector/output/log.h"

#include <limits.h>

struct output_dir;

struct output_dir *output_dir_new(const struct process *process, struct log *log);
/* Creates the directory, and the log in it, unless it is there: again, if someone has removed it.
 */
bool output_dir_open(struct output_dir *dir, struct error *err);
/* Empty until it has been created. */
void output_dir_path(struct output_dir *dir, char path[PATH_MAX]);
/* A descriptor of it, which the caller closes; so a slow disk is never waited for under our lock.
 */
int output_dir_descriptor(struct output_dir *dir);

mode_t output_dir_file_mode(const struct output_dir *dir);
/* Writes STEM.SUFFIX whole, or not at all. */
bool output_dir_write(struct output_dir *dir, const char *stem, const char *suffix,
                      const struct buffer *contents, struct error *err);
