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
/* Whether there is such a process. */
bool answers_know(const struct answers *answers, enum route route, int pid);
/* Valid until the next call. NULL for a page that is yet to be made: see pages.h. */
const struct answer *answers_get(struct answers *answers, enum route route, int pid);
/* After a failure, `out` has its cause. */
bool answers_write_body(struct answers *answers, enum route route, int pid, struct buffer *out);
/* Takes over `body`. `answer` has its route, its pid and its moment. */
const struct answer *answers_keep(struct answers *answers, struct answer answer, bool ok,
                                  struct buffer *body, int64_t start_ms);
void answers_release(struct answers *answers);
