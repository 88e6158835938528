/* Uses nothing that glibc 2.17 lacks. */
#include "cases.h"

#include <dlfcn.h>
#include <sys/prctl.h>

ALLOCATOR(lost)
ALLOCATOR(in_child)

static void *volatile kept[64];
static size_t kept_count;

static void *serve_in_thread(void *unused) {
    CHECK(!pthread_setname_np(pthread_self(), "worker"));
    churn(1000);
    kept[kept_count++] = after(30);
    return unused;
}

OWN_FRAME static void wipe_stack(void) {
    volatile char junk[4096];
    for (size_t i = 0; i < sizeof junk; i++)
        junk[i] = 0;
}

OWN_FRAME static void lose_blocks(void) {
    for (int i = 0; i < 3; i++)
        lost(200);
    free(before(200));
}

/* Each round keeps 1,030 bytes and loses 600. A line that starts with "f" also forks. */
CASE(service) {
    kept[kept_count++] = before(77);
    for (char line[16]; say("ready\n"), read(STDIN_FILENO, line, sizeof line) > 0;) {
        kept[kept_count++] = during(1000);
        pthread_join(start_thread(serve_in_thread, NULL), NULL);
        lose_blocks();
        wipe_stack();
        pid_t child = *line == 'f' ? fork() : -1;
        if (!child)
            exit(!in_child(55));
        if (child > 0)
            await_success(child);
    }
    CHECK(!pthread_kill(pthread_self(), 0)); /* it goes by libc's copy of the thread's id */
}

static void call_plugin(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin);
    ((void (*)(void))dlsym(plugin, "plugin_entry"))();
    CHECK(!dlclose(plugin));
}

static _Atomic int is_done;

static void *unwind_new_stacks(void *unused) {
    for (unsigned bits = 0; !is_done; bits++)
        free(branch(10, bits, before, 1));
    return unused;
}

CASE(plugins) {
    pthread_t thread = start_thread(unwind_new_stacks, NULL);
    for (int i = 0; i < 100; i++)
        call_plugin(arguments[i % 2]);
    is_done = 1;
    pthread_join(thread, NULL);
}

/* As a careless pid 1, it waits for its own children alone. */
CASE(runs_helpers) {
    for (int i = 0; i < 10; i++) {
        CHECK(!system("true")); /* NOLINT(cert-env33-c) */
        usleep(50000);
    }
    await_test();
}

CASE(probes_for_plugin) {
    CHECK(!dlopen("/no/such/plugin.so", RTLD_NOW));
    wipe_stack();
}

/* Only root can look into such a child. */
CASE(undumpable_service) {
    free(before(1)); /* so that our module is known */
    prctl(PR_SET_DUMPABLE, 0);
    pid_t child = fork();
    if (child)
        await_success(child);
    else
        service();
}

static void *idle(void *unused) {
    pause();
    return unused;
}

CASE(threaded_service) {
    start_thread(idle, NULL);
    service();
}

CASE(grows) {
    for (int megabytes = 0; megabytes < 4000; megabytes++) {
        memset(during(1 << 20), 1, 1 << 20);
        usleep(30000);
    }
}

/* As a classic daemon: it forks, and the parent ends. */
static volatile sig_atomic_t reloads;

static void reload(int signal) {
    reloads += signal == SIGHUP;
}

CASE(daemonises) {
    kept[kept_count++] = before(77);
    CHECK(signal(SIGHUP, reload) != SIG_ERR && (arguments[0] || !daemon(0, 0)));
    for (size_t served = 0;; usleep(20000))
        for (; served < (size_t)reloads && kept_count < 64; served++) {
            kept[kept_count++] = during(1000);
            lose_blocks();
            wipe_stack();
        }
}
