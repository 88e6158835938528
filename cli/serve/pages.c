#include "cli/serve/pages.h"

#include "base/files.h"
#include "base/now.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NICER_BY = 10 }; /* a page takes two cores, and must give way to scrapes */

static _Noreturn void work(struct answers *answers, int pid, int fd) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)!nice(NICER_BY);
    dup2(fd, STDOUT_FILENO);
    file_close_from(STDERR_FILENO + 1); /* the clients' connections are not ours to keep open */
    struct buffer body = {0};
    bool ok = answers_write_body(answers, ROUTE_PAGE, pid, &body);
    _exit(file_write_all(STDOUT_FILENO, body.items, body.count) && ok ? 0 : 1);
}

/* Tells whether the child succeeded. */
static bool reap(struct page_maker *maker) {
    int status = -1;
    close(event_get_fd(maker->on_output));
    event_free(maker->on_output);
    waitpid(maker->child, &status, 0);
    maker->child = 0;
    return !status;
}

static void finish(struct page_maker *maker, bool ok) {
    if (!ok && !maker->output.count)
        buffer_add_text(&maker->output, "the page could not be made\n");
    answers_keep(maker->answers, maker->answer, ok, &maker->output, maker->start_ms);
    maker->on_made(maker->context);
}

static void take_output(evutil_socket_t fd, short events, void *context) {
    (void)events;
    struct page_maker *maker = context;
    char piece[1 << 16];
    ssize_t size = read(fd, piece, sizeof piece);
    if (size > 0)
        buffer_add(&maker->output, piece, (size_t)size);
    else if (!size || errno != EINTR)
        finish(maker, reap(maker));
}

void page_maker_start(struct page_maker *maker, int pid) {
    int ends[2];
    maker->answer =
        (struct answer){.route = ROUTE_PAGE, .pid = pid, .of_ms = maker->answers->read_ms};
    maker->start_ms = now_ms();
    if (pipe2(ends, O_CLOEXEC)) {
        finish(maker, false);
        return;
    }
    int child = fork();
    if (!child)
        work(maker->answers, pid, ends[1]);
    close(ends[1]);
    if (child < 0) {
        close(ends[0]);
        finish(maker, false);
        return;
    }
    maker->child = child;
    maker->on_output = event_new(maker->base, ends[0], EV_READ | EV_PERSIST, take_output, maker);
    event_add(maker->on_output, NULL);
}

void page_maker_release(struct page_maker *maker) {
    if (maker->child) {
        kill(maker->child, SIGKILL);
        reap(maker);
    }
    VEC_FREE(maker->output);
}
