/* order.h: a snapshot that is to be taken. */
#pragma once
#include "collector/output/writer.h"

struct scan_result {
    struct scan_session *session; /* NULL if the scan would not be sound, or failed */
    bool was_tried;
    struct error failure; /* then the cause and the cure */
};

struct snapshot_order {
    enum trigger trigger; /* all but the checkpoint's and the exit's give a numbered snapshot */
    struct waiter waiter;
    const char *label;              /* or NULL */
    const struct scan_result *scan; /* or NULL; if it failed, a note says why */
    bool is_automatic;
};
