#include "collector/control/server.h"

#include "base/alloc.h"
#include "base/now.h"
#include "base/thread.h"
#include "collector/output/reply.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

enum { REQUEST_WAIT_MS = 1000, STACK_BYTES = 256 << 10 };

struct server {
    struct process *process;
    pthread_mutex_t lock; /* for `waiting` */
    VEC(struct client) waiting;
    _Atomic bool saw_death;
    _Atomic int64_t helpers;
    pthread_t thread;
    bool is_running;
    int listener, stopper;
};

/* Returns why it is refused, or NULL. */
static const char *read_request(struct client *client) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(client->fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) ||
        (peer.uid && peer.uid != geteuid()))
        return "permission denied: only the user who started it, and root, may control its tracing";
    client->pid = peer.pid;
    poll(&(struct pollfd){.fd = client->fd, .events = POLLIN}, 1, REQUEST_WAIT_MS);
    struct control_request *request = &client->request;
    if (recv(client->fd, request, sizeof *request, MSG_DONTWAIT) != sizeof *request ||
        request->version != CONTROL_VERSION || request->op >= CONTROL_OP_COUNT)
        return "its collector does not understand the request: use the mtracer that came with its "
               "libmtrace.so";
    request->label[sizeof request->label - 1] = 0;
    return NULL;
}

static bool admit(struct server *server) {
    struct client client = {.fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC)};
    if (client.fd < 0)
        return false;
    const char *refusal = read_request(&client);
    if (refusal) {
        reply_refuse(client.fd, refusal);
        return true;
    }
    bool is_adopted = client.request.op == CONTROL_COUNT_ADOPTED;
    /* These can come faster than rounds, so they are counted here. */
    if (is_adopted || client.request.op == CONTROL_COUNT_HELPER) {
        server->process->adopts_collectors |= is_adopted;
        server->helpers++;
        close(client.fd);
        return true;
    }
    pthread_mutex_lock(&server->lock);
    VEC_PUSH(server->waiting, client);
    pthread_mutex_unlock(&server->lock);
    return true;
}

/* Not process_block_ring_doorbell: the program may have cleared the flag that it goes by. */
static void wake_main_thread(struct process_block *block) {
    block->doorbell++;
    futex_wake(&block->doorbell);
}

static void *serve(void *argument) {
    struct server *server = argument;
    struct pollfd watched[] = {{.fd = server->stopper, .events = POLLIN},
                               {.fd = server->listener, .events = POLLIN},
                               {.fd = server->process->pid_fd, .events = POLLIN}};
    while (poll(watched, COUNT_OF(watched), -1) < 0 || !watched[0].revents) {
        if (watched[1].revents && !admit(server))
            sleep_ms(10); /* out of descriptors */
        if (watched[2].revents) {
            watched[2].fd = -1;
            server->saw_death = true;
        }
        wake_main_thread(server->process->block);
    }
    for (int left = SOMAXCONN; left && admit(server); left--)
        continue;
    return NULL;
}

struct server *server_start(struct process *process, struct log *log) {
    struct server *server = must_calloc(1, sizeof *server);
    *server = (struct server){process, PTHREAD_MUTEX_INITIALIZER,
                              .listener = control_listen(process->remote.pid, getpid()),
                              .stopper = eventfd(0, EFD_CLOEXEC)};
    server->is_running =
        server->stopper >= 0 && thread_start(&server->thread, STACK_BYTES, serve, server);
    if (server->listener < 0 || !server->is_running)
        log_line(log, LOG_ONLY,
                 "cannot open the control socket: mtracer will not find this process");
    return server;
}

void server_stop(struct server *server) {
    if (server->is_running && !eventfd_write(server->stopper, 1))
        pthread_join(server->thread, NULL);
    close(server->listener);
}

size_t server_take(struct server *server, struct client *clients, size_t limit) {
    pthread_mutex_lock(&server->lock);
    size_t count = server->waiting.count < limit ? server->waiting.count : limit;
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
