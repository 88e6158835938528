/* cores.h: spreads work over the processor's cores. The kernel tends to run a thread where the one
 * that woke or started it runs, and the two then take turns while another core is idle. Under
 * a seccomp filter, these do nothing. */
#pragma once

/* Moves the calling thread to another core, if it is on that one and may use another. It may come
 * back later. */
void cores_leave(int core);
/* As cores_leave, but for good: for a thread that helps its starter for a moment. */
void cores_avoid(int core);
