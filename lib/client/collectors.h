/* collectors.h: finds the collectors of traced processes. */
#pragma once
#include "base/alloc.h"
#include "base/proc.h"
#include "client/connection.h"

/* By pid. After an exec a pid may appear twice for a moment, the newer collector last. */
struct traced_list client_list(void);
static inline bool client_is_replaced(const struct traced_list *list, const struct traced *traced) {
    return traced + 1 < list->items + list->count && traced[1].pid == traced->pid;
}
/* Finds its collector; or says why it has none. The pid of `mtracer run` stands for its program's.
 * `traced->pid` is set in any case. */
bool client_find(int pid, struct traced *traced, struct error *err);
/* `status` is that process's. */
bool client_descends_from(struct traced traced, const struct control_reply *status, int ancestor);
/* Adds the traced descendants of that process. */
void client_add_descendants(struct traced_list *list, int ancestor);
