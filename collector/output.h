/* output.h: the process's directory, its log, and the terminal. Any thread may call these. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"

#include <limits.h>

/* Keeps stderr only if it is a terminal, so that pipelines end when they would have. */
void output_detach_from_program(void);
/* Creates the directory unless it is there: again, if someone has removed it. */
bool output_open(struct error *err);

/* Empty until it has been created. */
void output_directory(char path[PATH_MAX]);

/* Writes STEM.SUFFIX whole, or not at all. */
bool output_write(const char *stem, const char *suffix, const struct buffer *contents,
                  struct error *err);
/* Appends to the event log. After a failure, which it reports, it adds no more. */
void output_add_events(const struct buffer *chunks);
void output_remove(const char *stem, const char *suffix);
/* Lines wait in memory until there is a directory. */
__attribute__((format(printf, 1, 2))) void output_log(const char *format, ...);
/* Also on the terminal, if there is one; there, MTRACE_QUIET leaves only errors. */
__attribute__((format(printf, 2, 3))) void output_tell(bool is_error, const char *format, ...);

/* Round a fork of the collector. The child starts with no directory. */
void output_before_fork(void);
void output_after_fork(bool in_child);
/* Lets readers know that no more files will come. */
void output_close(void);
