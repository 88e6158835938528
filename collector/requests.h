/* requests.h: carries out what came in on the control socket. Draining thread only. */
#pragma once
#include <stdbool.h>

/* Takes the waiting requests; true if there are any. A round must come before they are served,
 * so that each sees every event that finished before it was made. */
bool requests_take(void);
void requests_serve(void);
/* The process is gone: finishes its files, and then tells everyone who still waits. */
void requests_finish(void);
