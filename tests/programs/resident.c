/* Memory that malloc's figures miss or overstate. Each case grows by one step between two waits. */
#include "cases.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { MIB = 1 << 20, STEP = 32 * MIB, WRITABLE = PROT_READ | PROT_WRITE };
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static void grow_by(void (*step)(void)) {
    keep(before(100));
    await_test();
    step();
    await_test();
}

OWN_FRAME static void ring_new(void) {
    char *ring = (char *)syscall(SYS_mmap, 0, 2L * STEP, WRITABLE, ANONYMOUS, -1, 0);
    keep(memset(ring, 1, 2L * STEP));
    CHECK(!syscall(SYS_munmap, ring + STEP, STEP));
    int word = 0; /* any other call keeps its arguments, its result and errno */
    CHECK(syscall(SYS_futex, &word, FUTEX_WAIT, 1, NULL, NULL, 0) == -1 && errno == EAGAIN);
}

CASE(raw) {
    grow_by(ring_new);
}

OWN_FRAME static void attach_segment(void) {
    int id = shmget(IPC_PRIVATE, STEP, 0600);
    char *kept = shmat(id, NULL, 0), *dropped = shmat(id, NULL, 0);
    CHECK(!shmctl(id, IPC_RMID, NULL));
    keep(memset(kept, 1, STEP));
    CHECK(!shmdt(dropped));
}

CASE(segment) {
    grow_by(attach_segment);
}

OWN_FRAME static void load_table(void) {
    keep(memset(mmap(NULL, STEP, WRITABLE, ANONYMOUS, -1, 0), 1, STEP));
}

OWN_FRAME static void reserve_arena(void) {
    volatile char *arena = mmap(NULL, 2048L * MIB, WRITABLE, ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (long at = 0; at < 2L * STEP; at += 4096) /* which maps only the page of zeros */
        CHECK(!arena[at]);
    load_table();
}

CASE(reserve) {
    grow_by(reserve_arena);
}

OWN_FRAME static void real_cache(void) {
    for (int i = 0; i < STEP / 4096; i++)
        keep(memset(malloc(4096), 1, 4096));
}

OWN_FRAME static void big_table(void) {
    keep(calloc(1, 400L * MIB));
    real_cache();
}

CASE(untouched) {
    grow_by(big_table);
}

static void *job(void *unused) {
    return unused;
}

OWN_FRAME static void spawn_job(void) {
    for (int i = 0; i < 400; i++) {
        pthread_t thread = start_thread(job, NULL);
        if (i % 4 == 0)
            CHECK(!pthread_join(thread, NULL));
    }
    struct stat tasks;
    while (!stat("/proc/self/task", &tasks) && tasks.st_nlink > 3)
        usleep(1000);
}

CASE(unjoined) {
    grow_by(spawn_job);
}

static void open_frames(void) {
    for (int i = 0; i < 4; i++) {
        int fd = memfd_create("frame", 0);
        CHECK(!fallocate(fd, 0, 0, STEP / 4));
        if (*arguments) {
            keep(memset(mmap(NULL, STEP / 4, WRITABLE, MAP_SHARED, fd, 0), 1, STEP / 4));
            close(fd);
        }
    }
}

CASE(memfds) {
    grow_by(open_frames);
}

OWN_FRAME static void reload_plugin(void) {
    for (char **path = arguments; *path; path++)
        CHECK(dlopen(*path, RTLD_NOW));
}

CASE(plugins) {
    grow_by(reload_plugin);
}

static void read_index(void) {
    volatile char *index = mmap(NULL, STEP, PROT_READ, MAP_SHARED, open(*arguments, O_RDONLY), 0);
    for (long at = 0; at < STEP; at += 4096)
        CHECK(index[at] == 'x');
}

CASE(file) {
    grow_by(read_index);
}

static void make_fibers(void) {
    for (int i = 0; i < STEP / MIB; i++) {
        char *stack = mmap(NULL, MIB + 4096, WRITABLE, ANONYMOUS | MAP_STACK, -1, 0);
        CHECK(!mprotect(stack, 4096, PROT_NONE));
        keep(memset(stack + 4096, 1, MIB));
    }
}

CASE(fibers) {
    grow_by(make_fibers);
}

static char *catalog;

static void touch_half(void) {
    keep(memset(catalog, 2, STEP));
}

CASE(copies) {
    catalog = memset(during(2L * STEP), 1, 2L * STEP);
    keep(memset(after(STEP), 1, STEP));
    pid_t child = fork();
    if (!child)
        grow_by(touch_half);
    else
        await_success(child);
}

/* For a guest system. */

OWN_FRAME static void take_huge_pages(void) {
    char *table = aligned_alloc(2L * MIB, STEP);
    CHECK(!madvise(table, STEP, MADV_HUGEPAGE));
    keep(memset(table, 1, STEP));
}

OWN_FRAME static void swap_out(void) {
    char *cold = mmap(NULL, STEP, WRITABLE, ANONYMOUS, -1, 0);
    CHECK(!madvise(cold, STEP, MADV_NOHUGEPAGE));
    CHECK(!madvise(memset(cold, 1, STEP), STEP, MADV_PAGEOUT));
}

static void miss_files(void) {
    for (int i = 0; i < 60000; i++) {
        char path[64];
        snprintf(path, sizeof path, "/srv/missing-%d", i);
        CHECK(access(path, F_OK));
    }
}

static void snapshots_round(void (*step)(void)) {
    raise(SIGUSR1);
    sleep(3);
    step();
    raise(SIGUSR1);
    sleep(3);
}

CASE(huge) {
    snapshots_round(take_huge_pages);
}

CASE(swap) {
    snapshots_round(swap_out);
}

CASE(dentries) {
    snapshots_round(miss_files);
}
