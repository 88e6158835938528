/* event_file.h: the event log's file, which is locked for as long as more may come. */
#pragma once
#include "collector/output/output_dir.h"

struct event_file {
    int fd; /* starts as -1 */
    bool has_failed;
};

/* After a failure, which it reports, it adds no more. */
void event_file_append(struct event_file *file, struct output_dir *dir, struct log *log,
                       const struct buffer *packets);
void event_file_close(struct event_file *file);
/* Nothing may be appended after this, or after a failure. */
void event_file_give_up(struct event_file *file, struct log *log, const char *cause);
