/* A master and its workers, which take one step for each line that the test sends. */
#include "cases.h"

#include <mtrace.h>
#include <sys/socket.h>

enum { WORKERS = 4, GROWER = 2, REPLACED = 3, STEPS_PER_LIFE = 4, CACHE_SLOTS = 3 };

ALLOCATOR(load_config)
ALLOCATOR(log_request)
ALLOCATOR(tenant_load)
ALLOCATOR(cache_put)

static struct worker {
    pid_t pid;
    int link;
} workers[WORKERS];

_Noreturn static void work(int number, int link) {
    void *cache[CACHE_SLOTS] = {0};
    char order = 0;
    for (int step = 0; write(link, "", 1) == 1 && read(link, &order, 1) == 1 && !order; step++) {
        log_request(6000);
        free(cache[step % CACHE_SLOTS]);
        cache[step % CACHE_SLOTS] = cache_put(100000);
        if (number == GROWER)
            tenant_load(15000);
    }
    exit(0);
}

static void await_worker(const struct worker *worker) {
    char byte;
    CHECK(read(worker->link, &byte, 1) == 1);
}

static void start_worker(int number) {
    int ends[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    workers[number] = (struct worker){fork(), ends[0]};
    if (!workers[number].pid)
        work(number, ends[1]);
    close(ends[1]);
    await_worker(&workers[number]);
}

static void end_worker(int number) {
    CHECK(write(workers[number].link, "q", 1) == 1);
    await_success(workers[number].pid);
    close(workers[number].link);
}

CASE(prefork) {
    void *config = load_config(1000000);
    for (int i = 0; i < WORKERS; i++)
        start_worker(i);
    say("ready\n");
    char line;
    for (int step = 0; read(STDIN_FILENO, &line, 1) == 1; step++) {
        if (step && step % STEPS_PER_LIFE == 0) {
            end_worker(REPLACED);
            if (arguments[0]) { /* a reload */
                free(config);
                config = load_config(1000000);
            }
            start_worker(REPLACED);
        }
        for (int i = 0; i < WORKERS; i++) {
            CHECK(write(workers[i].link, "", 1) == 1);
            await_worker(&workers[i]);
        }
        say("ready\n");
    }
    for (int i = 0; i < WORKERS; i++)
        end_worker(i);
}

/* The parent frees what its children inherit, and ends before them. */
CASE(orphans) {
    void *config = load_config(1000000);
    for (int i = 0; i < 3; i++) {
        if (!fork()) {
            during(100);
            exit(0);
        }
    }
    free(config);
}

CASE(short_lives) {
    for (int i = 0; i < 60; i++) {
        pid_t child = fork();
        if (!child)
            exit(!during(100));
        await_success(child);
    }
    await_test();
}

/* True in a new worker; false in the master, once that has ended. */
static int is_next_worker(void) {
    pid_t child = fork();
    if (child)
        await_success(child);
    return !child;
}

/* One worker after another, of which the 20th leaks. */
CASE(relay) {
    for (int i = 0; i < 100; i++) {
        if (!is_next_worker())
            continue;
        cache_put(100000);
        for (int step = 0; step < 5; step++) {
            if (i == 20)
                tenant_load(15000);
            usleep(i == 20 ? 20000 : 1000);
            mtrace_snapshot(NULL);
        }
        if (i == 20)
            dprintf(STDOUT_FILENO, "%d", getpid());
        exit(0);
    }
}

/* Each worker lives for two lines of the test's. The first has a large cache, and the rest leak. */
CASE(brief_workers) {
    for (int i = 0; i < 3; i++) {
        if (!is_next_worker())
            continue;
        for (int step = 0; step < 2; step++) {
            if (i)
                tenant_load(15000);
            else if (!step)
                cache_put(100000);
            await_test();
        }
        exit(0);
    }
}

/* The master has a large, steady heap, and leaks while its worker is replaced. */
CASE(leaking_master) {
    start_worker(0);
    for (int i = 0; i < 200000; i++)
        cache_put(1000);
    await_test();
    end_worker(0);
    for (int i = 0; i < 8000; i++)
        tenant_load(1000);
    start_worker(0);
    await_test();
    end_worker(0);
}

CASE(endless_events) {
    uint64_t seed = 1;
    for (int i = 0; i < 400000; i++)
        free(during(next_random(&seed) % 4000));
}

CASE(rewrites_title) {
    static const char title[] = "app: master process /etc/app/app.conf --verbose";
    memcpy(program_invocation_name, title, sizeof title);
    if (!fork())
        exit(0);
    wait(NULL);
}
