/* seccomp.h: whether a process's seccomp filters could kill it for an attach. */
#pragma once
#include "base/error.h"

#include <linux/filter.h>
#include <stddef.h>

/* For an attach in which the process starts the collector. False, with the cause, if a filter could
 * kill it. */
bool seccomp_allows_attach(int pid, struct error *err);
/* For an attach from outside; `tid` must be a thread that we hold. False, with the cause, if a
 * filter could kill its process. */
bool seccomp_allows_attach_from_outside(int tid, struct error *err);
/* Runs a filter on a system call whose arguments are 0. It knows the instructions that libseccomp
 * writes, and takes any other for fatal. */
bool seccomp_is_survived(const struct sock_filter *filter, size_t length, int number);
