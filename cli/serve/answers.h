/* answers.h: what `serve` says at each path. Each answer is made once, and kept until it is
 * outdated. */
#pragma once
#include "cli/serve/present.h"

#include <event2/buffer.h>

enum route { ROUTE_PAGE, ROUTE_HEAP, ROUTE_ALLOCS, ROUTE_METRICS, ROUTES };
extern const char *const route_paths[ROUTES];

struct answer {
    enum route route;
    int pid; /* or 0 for all */
    int status;
    const char *content_type;
    struct evbuffer *body;
    uint64_t id;
    int64_t of_ms;         /* the moment that it shows */
    int64_t kept_until_ms; /* until when it is too dear to make again */
};

/* Zeroed but for the subject and the view. */
struct answers {
    struct present present;
    struct view view;
    bool has_failed;
    struct error failure; /* why the present could not be read, if has_failed */
    int64_t read_ms;      /* when the present was read */
    int64_t next_read_ms; /* the soonest that it may be read again */
    VEC(struct answer) kept;
    uint64_t made;
};

/* Reads the present again. */
void answers_update(struct answers *answers);
/* Valid until the next call. NULL if there is no such process. */
const struct answer *answers_get(struct answers *answers, enum route route, int pid);
void answers_release(struct answers *answers);
