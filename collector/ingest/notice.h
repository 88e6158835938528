/* notice.h: something among the events that is no change to the model. Ingest stops at it and hands
 * it up to control, so the model is then exactly as it was at that point in the program. */
#pragma once
#include "protocol/records.h"

#include <stdbool.h>

enum notice_kind {
    NOTICE_SIGNAL, /* the snapshot signal came */
    NOTICE_FORK,
    /* In all the kinds below, the thread waits for an answer in its ring. */
    NOTICE_MODULE, /* that may have an allocator in it */
    NOTICE_SNAPSHOT,
    NOTICE_PAUSE,
    NOTICE_EXIT,
    NOTICE_DETACH,
};

struct notice {
    enum notice_kind kind;
    struct ring_reader *reader; /* NULL for a signal */
    union {
        int sender;          /* as in process_block.h; the program can make it up */
        uint32_t child_unit; /* not checked yet; 0 if the child got no process block */
        char label[LABEL_BYTES];
        struct {
            uint32_t file;
            enum module_role role;
        } module;
        bool pauses;
        int exit_status; /* -1 if it is not known */
    };
};
