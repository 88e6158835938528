#include "collector/control/server.h"

#include "base/alloc.h"
#include "base/now.h"
#include "base/thread.h"
#include "collector/output/reply.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/socket.h>

enum { REQUEST_WAIT_MS = 1000, NO_DESCRIPTOR_WAIT_MS = 10, STACK_BYTES = 256 << 10 };

struct server {
    struct process *process;
    pthread_mutex_t lock; /* for `waiting` */
    VEC(struct client) waiting;
    _Atomic bool saw_death;
    _Atomic int64_t helpers;
    pthread_t thread;
    bool is_running;
    int listener, stopper;
    int requests; /* the pipe's other end; -1 if there are no pipes */
};

/* Returns why the request is refused, or NULL. */
static const char *check_request(struct control_request *request, ssize_t size) {
    request->label[sizeof request->label - 1] = 0;
    if (size == sizeof *request && request->version == CONTROL_VERSION &&
        request->op < CONTROL_OP_COUNT)
        return NULL;
    return "its collector does not understand the request: use the mtracer that came with its "
           "libmtrace.so";
}

/* Returns why the client is refused, or NULL. */
static const char *read_from_socket(struct client *client) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(client->fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) ||
        (peer.uid && peer.uid != geteuid()))
        return "permission denied: only the user as whom its collector runs, and root, may control "
               "that";
    client->pid = peer.pid;
    poll(&(struct pollfd){.fd = client->fd, .events = POLLIN}, 1, REQUEST_WAIT_MS);
    return check_request(&client->request,
                         recv(client->fd, &client->request, sizeof client->request, MSG_DONTWAIT));
}

/* Puts a pipe's writing end at that number, and returns its other end. It is small because all of a
 * user's pipes share one allowance. */
static int install_pipe(int number, int bytes) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
        return -1;
    fcntl(ends[1], F_SETPIPE_SZ, bytes);
    bool ok = dup3(ends[1], number, O_CLOEXEC) >= 0;
    close(ends[1]);
    if (ok)
        return ends[0];
    close(ends[0]);
    return -1;
}

static bool install_reply_pipe(void) {
    int other_end = install_pipe(CONTROL_FD_REPLY, 2 * sizeof(struct control_reply));
    return other_end >= 0 && !close(other_end);
}

static int open_pipes(const struct process *process) {
    for (int fd = CONTROL_FD_PROCESS; fd <= CONTROL_FD_REPLY; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            return -1;
    int requests = install_pipe(CONTROL_FD_REQUESTS, sizeof(struct control_request));
    if (requests >= 0 && install_reply_pipe())
        dup3(process->pid_fd, CONTROL_FD_PROCESS, O_CLOEXEC); /* last: clients go by it */
    return requests;
}

static void take(struct server *server, struct client client, const char *refusal) {
    if (refusal) {
        reply_refuse(client.fd, refusal);
        return;
    }
    bool is_adopted = client.request.op == CONTROL_COUNT_ADOPTED;
    /* Helpers' reports can come faster than sweeps, so they are counted here. */
    if (is_adopted || client.request.op == CONTROL_COUNT_HELPER) {
        server->process->adopts_collectors |= is_adopted;
        server->helpers++;
        close(client.fd);
        return;
    }
    pthread_mutex_lock(&server->lock);
    VEC_PUSH(server->waiting, client);
    pthread_mutex_unlock(&server->lock);
}

/* False if there is no client, or no descriptor for it. */
static bool admit_from_socket(struct server *server) {
    struct client client = {.fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC)};
    if (client.fd < 0)
        return false;
    const char *refusal = read_from_socket(&client);
    take(server, client, refusal);
    return true;
}

/* False if there is no request, or no descriptor for its reply. */
static bool admit_from_pipe(struct server *server) {
    if (poll(&(struct pollfd){.fd = server->requests, .events = POLLIN}, 1, 0) <= 0)
        return false;
    struct client client = {.fd = fcntl(CONTROL_FD_REPLY, F_DUPFD_CLOEXEC, 0)};
    if (client.fd < 0 || !install_reply_pipe()) {
        close(client.fd);
        return false;
    }
    const char *refusal = check_request(
        &client.request, read(server->requests, &client.request, sizeof client.request));
    take(server, client, refusal);
    return true;
}

/* Not process_block_ring_doorbell: the program may have cleared the flag that it goes by. */
static void wake_main_thread(struct process_block *block) {
    block->doorbell++;
    futex_wake(&block->doorbell);
}

static void *serve(void *argument) {
    struct server *server = argument;
    enum { STOPPER, LISTENER, DEATH, PIPE };
    struct pollfd watched[] = {[STOPPER] = {.fd = server->stopper, .events = POLLIN},
                               [LISTENER] = {.fd = server->listener, .events = POLLIN},
                               [DEATH] = {.fd = server->process->pid_fd, .events = POLLIN},
                               [PIPE] = {.fd = server->requests, .events = POLLIN}};
    while (poll(watched, COUNT_OF(watched), -1) < 0 || !watched[STOPPER].revents) {
        bool ok = true;
        if (watched[LISTENER].revents)
            ok = admit_from_socket(server);
        if (ok && watched[PIPE].revents)
            ok = admit_from_pipe(server);
        if (!ok)
            sleep_ms(NO_DESCRIPTOR_WAIT_MS);
        if (watched[DEATH].revents) {
            watched[DEATH].fd = -1;
            server->saw_death = true;
        }
        wake_main_thread(server->process->block);
    }
    for (int left = SOMAXCONN; left && admit_from_socket(server); left--)
        continue;
    admit_from_pipe(server);
    return NULL;
}

struct server *server_start(struct process *process, struct log *log) {
    struct server *server = must_calloc(1, sizeof *server);
    *server = (struct server){.process = process,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .listener = control_listen(process->remote.pid, getpid()),
                              .stopper = eventfd(0, EFD_CLOEXEC)};
    server->requests = open_pipes(process);
    server->is_running =
        server->stopper >= 0 && thread_start(&server->thread, STACK_BYTES, serve, server);
    if ((server->listener < 0 && server->requests < 0) || !server->is_running)
        log_line(log, LOG_ONLY, "cannot take requests: mtracer will not find this process");
    return server;
}

void server_stop(struct server *server) {
    if (server->is_running && !eventfd_write(server->stopper, 1))
        pthread_join(server->thread, NULL);
    close(server->listener);
    for (int fd = CONTROL_FD_PROCESS; fd <= CONTROL_FD_REPLY && server->requests >= 0; fd++)
        close(fd);
}

size_t server_take(struct server *server, struct client *clients, size_t limit) {
    pthread_mutex_lock(&server->lock);
    size_t count = MIN(server->waiting.count, limit);
    if (count) {
        memcpy(clients, server->waiting.items, count * sizeof *clients);
        server->waiting.count -= count;
        memmove(server->waiting.items, server->waiting.items + count,
                server->waiting.count * sizeof *clients);
    }
    pthread_mutex_unlock(&server->lock);
    return count;
}

bool server_saw_death(const struct server *server) {
    return server->saw_death;
}

int64_t server_helper_count(const struct server *server) {
    return server->helpers;
}
