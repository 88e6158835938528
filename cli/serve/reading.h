/* reading.h: one process as `serve` saw it at one look. */
#pragma once
#include "base/place.h"
#include "sources/family_members.h"

struct reading {
    struct member member; /* its pid is as we see it */
    bool has_figures, is_exact;
    int64_t began_unix_ms;
    struct buffer snap; /* empty unless its collector has answered */
    struct pin pin;     /* of its directory, if its collector named that */
};

struct readings {
    struct reading *items; /* the youngest first */
    size_t count, capacity;
    struct arena arena;
};
