/* log.h: the process's log, and its terminal. Any thread may write to them. The log's file is our
 * stderr, so that it also gets a crash's last words; the terminal is our stdout. */
#pragma once
#include "collector/process/process.h"

struct log;

/* Keeps the program's stderr only if it is a terminal, so that pipelines end when they would have.
 */
void log_leave_programs_files(void);
/* In a forked collector: lets go of the parent's log. */
void log_leave_parents_file(void);

/* Lines wait in memory until it has a file. */
struct log *log_new(const struct process *process);
/* Creates the file in a new directory. Its lock shows readers that a collector is at work there. */
void log_open(struct log *log, int dir_fd);
/* Lets readers know that no more files will come. */
void log_close(void);

enum audience {
    LOG_ONLY,
    LOG_NEWS,  /* also on the terminal, unless MTRACE_QUIET is set */
    LOG_ERROR, /* also on the terminal */
};
__attribute__((format(printf, 3, 4))) void log_line(struct log *log, enum audience audience,
                                                    const char *format, ...);
