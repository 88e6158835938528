/* pipes.h: reaches collectors through /proc, where their sockets cannot be reached.
 * protocol/control.h has the rules. */
#pragma once
#include "client/collectors.h"

/* Adds the collectors that we may look into, and that are not in the list yet. */
void client_pipes_list(struct traced_list *list);
/* Returns the pipe on which the reply will come; or -1 with errno set. */
int client_pipes_send(int collector_pid, const struct control_request *request);
