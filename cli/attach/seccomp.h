/* seccomp.h: whether a process's seccomp filters could kill it for an attach. */
#pragma once
#include "base/error.h"

/* These are false, with the cause, if they could. The first is for an attach in which the process
 * starts the collector; the second for one from outside, and needs a thread of it that we hold. */
bool seccomp_allows_attach(int pid, struct error *err);
bool seccomp_allows_attach_from_outside(int tid, struct error *err);
