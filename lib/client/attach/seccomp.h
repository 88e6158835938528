/* seccomp.h: whether a process's seccomp filters could kill it for an attach. */
#pragma once
#include "base/error.h"

#include <linux/filter.h>
#include <stddef.h>

/* These are false, with the cause, if they could. The first is for an attach in which the process
 * starts the collector; the second for one from outside, and needs a thread of it that we hold. */
bool seccomp_allows_attach(int pid, struct error *err);
bool seccomp_allows_attach_from_outside(int tid, struct error *err);
/* Runs a filter on a system call whose arguments are 0. It knows the instructions that libseccomp
 * writes, and takes any other for fatal. */
bool seccomp_is_survived(const struct sock_filter *filter, size_t length, int number);
