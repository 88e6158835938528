/* transport.h: the ways to reach a collector, of which protocol/control.h has the rules. */
#pragma once
#include "protocol/control.h"

#include <stddef.h>

/* The pids are as we see them. Those in a reply are as its collector does. */
struct traced {
    int pid, collector_pid;
    const struct transport *transport;
};

struct traced_list {
    struct traced *items;
    size_t count, capacity;
};

struct transport {
    /* Adds the collectors that it can reach, and that are not in the list yet. */
    void (*list)(struct traced_list *list);
    /* Returns the descriptor on which replies will come; or -1 with errno set. */
    int (*send)(struct traced traced, const struct control_request *request);
    /* The user of the process at the other end; -1 if that is not the collector. */
    int64_t (*find_peer)(int fd, struct traced traced);
    /* Turns what a reply handed over into descriptors of ours, or drops it if it is not wanted. For
     * a channel, both ends are set. */
    struct control_passed (*take)(struct traced traced, struct control_passed passed,
                                  bool is_wanted);
};

extern const struct transport socket_transport, pipe_transport;
