#include "base/syscall_filter.h"

#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name */
extern const ElfW(Ehdr) __ehdr_start;

/* clang-format off */
static const uint32_t allowed[] = {
    SYS_read, SYS_pread64, SYS_write, SYS_writev, SYS_lseek, SYS_close, SYS_fcntl, SYS_ppoll,
    SYS_sendto, SYS_sendmsg, SYS_recvfrom, SYS_recvmsg, SYS_shutdown,
    SYS_fstat, SYS_newfstatat, SYS_statx, SYS_readlinkat, SYS_faccessat, SYS_getdents64, SYS_getcwd,
    SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_brk,
    SYS_futex, SYS_set_robust_list, SYS_rseq, SYS_sched_getaffinity, SYS_sched_yield, SYS_getcpu,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_restart_syscall,
    SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep,
    SYS_getpid, SYS_gettid, SYS_geteuid, SYS_sysinfo,
    SYS_exit, SYS_exit_group,
#ifdef SYS_poll /* newer processors have only the forms above */
    SYS_poll, SYS_stat, SYS_lstat, SYS_readlink, SYS_access,
#endif
};
/* clang-format on */

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS_EQUAL_SKIP(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
/* This error makes glibc try an older call, such as clone for clone3. */
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS)
/* Allows the call if those bits of its argument have that value. */
#define ALLOW_IF(number, argument, bits, value)                                                    \
    UNLESS_EQUAL_SKIP(number, 5), LOAD(args[argument]), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits), \
        UNLESS_EQUAL_SKIP(value, 1), ALLOW, REFUSE

void syscall_filter_install(bool may_open) {
    enum { NO_SUCH_FLAGS = -1 };
    const struct sock_filter first[] = {
        LOAD(arch),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K,
                 __ehdr_start.e_machine | __AUDIT_ARCH_64BIT | __AUDIT_ARCH_LE, 1, 0),
        REFUSE,
        LOAD(nr),
        ALLOW_IF(SYS_openat, 2, O_ACCMODE | O_CREAT | O_TRUNC, may_open ? O_RDONLY : NO_SUCH_FLAGS),
        ALLOW_IF(SYS_sched_setaffinity, 0, UINT32_MAX, 0), /* its own */
        ALLOW_IF(SYS_clone, 0, CLONE_THREAD, CLONE_THREAD)};
    struct sock_filter program[COUNT_OF(first) + 2 * COUNT_OF(allowed) + 1];
    unsigned short count = 0;
    for (size_t i = 0; i < COUNT_OF(first); i++)
        program[count++] = first[i];
    for (size_t i = 0; i < COUNT_OF(allowed); i++) {
        program[count++] = (struct sock_filter)UNLESS_EQUAL_SKIP(allowed[i], 1);
        program[count++] = (struct sock_filter)ALLOW;
    }
    program[count++] = (struct sock_filter)REFUSE;
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){count, program});
}
