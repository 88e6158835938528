/* proc.h: small facts from /proc about any process or thread. */
#pragma once
#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* Ends a walk up through parents, which reused pids could lead round in a circle. */
enum { PROC_GENERATION_LIMIT = 1000 };
enum { PROGRAM_NAME_BYTES = 64 }; /* as it stands in the name of a folder of snapshots */
/* For proc_status_number. Under another namespace's /proc, our pid is another process's. */
#define PROC_SELF INT32_MIN

/* Opens /proc/PID/NAME, as `open` does. */
int proc_open(int pid, const char *name, int flags);
/* The number after "KEY:" in /proc/PID/status, in that base; -1 if there is none. */
int64_t proc_status_number(int pid, const char *key, int base);
/* Whether it has the user and group ids of `other`, and no capability that this lacks. */
bool proc_ranks_with(int pid, int other);
/* The number that it knows itself by, in its own pid namespace; -1 if it is gone. */
int proc_inner_pid(int pid);
/* Whether a link in that folder of /proc, such as "root" or "ns/pid", is seen to lead elsewhere
 * than our own does. */
bool proc_differs_in(int proc_fd, const char *link);
/* Whether it is seen to have another root or other mounts than we do, as in a container. */
bool proc_has_other_files(int proc_fd);
/* Makes our own process the first that the kernel kills. */
void proc_volunteer_for_oom_kill(void);
/* Whether the two are seen to be in one pid namespace. */
bool proc_share_pids(int pid, int other);
/* Opens what a descriptor of that process refers to, if that is a pipe or a memfd: it may be
 * hostile, and we may be root. The result does not block. -1 with errno set. */
int proc_open_descriptor(int pid, int descriptor, int mode);
/* The process of a pidfd that `pid` holds, as we see it; 0 if that cannot be told. */
int proc_pid_behind(int pid, int descriptor);
struct proc_name {
    char text[16];
};
/* As ps shows it; empty if it is gone. */
struct proc_name proc_name(int pid);
/* The command line of the process whose folder in /proc that is; the caller frees it. `name` gets
 * the program's, as text_make_file_name leaves it. */
char *proc_read_command(int proc_fd, char *name, size_t name_size);
/* When it started, on CLOCK_BOOTTIME. */
int64_t proc_started_ms(int pid);
/* The letter that ps shows, such as R, T or Z; 0 if it is gone. */
char proc_state(int pid);
bool proc_is_gone(int tid);
/* Whether the process of that pidfd is dead, or dies within that time. False for a pidfd of -1. */
bool proc_await_death(int pid_fd, int timeout_ms);
/* Whether that thread is asleep in sigwait or its kin, for this signal as far as can be seen. */
bool proc_waits_for_signal(int tid, int signal);

struct tid_list {
    int *items;
    size_t count, capacity;
};
/* The pids of all processes, in rising order. */
struct tid_list proc_everyone(void);
/* The ids of its threads, in rising order. */
struct tid_list proc_threads(int pid);
/* Says why ptrace refused that thread, and what would cure it. Gives false. */
bool proc_explain_ptrace_refusal(int tid, struct error *err);
