#include "collector/server.h"

#include "base/alloc.h"
#include "base/now.h"
#include "base/thread.h"
#include "collector/output.h"
#include "collector/process.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

enum { REQUEST_WAIT_MS = 1000, STACK_BYTES = 256 << 10 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VEC(struct client) waiting;
static _Atomic bool saw_death, saw_adoption;
static _Atomic int64_t helpers;
static pthread_t thread;
static bool is_running;
static int listener, stopper;

void server_reply(int fd, struct control_reply *reply, const char *text) {
    server_reply_with(fd, reply, text, -1);
}

void server_reply_with(int fd, struct control_reply *reply, const char *text, int passed_fd) {
    reply->version = CONTROL_VERSION;
    snprintf(reply->text, sizeof reply->text, "%s", text);
    control_send_reply(fd, reply, passed_fd);
    shutdown(fd, SHUT_RDWR); /* a forked collector may have a copy */
    close(fd);
}

static const char *read_request(struct client *client) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(client->fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) ||
        (peer.uid && peer.uid != geteuid()))
        return "permission denied: only the user who started it, and root, may control its tracing";
    poll(&(struct pollfd){.fd = client->fd, .events = POLLIN}, 1, REQUEST_WAIT_MS);
    struct control_request *request = &client->request;
    if (recv(client->fd, request, sizeof *request, MSG_DONTWAIT) != sizeof *request ||
        request->version != CONTROL_VERSION || request->op >= CONTROL_OP_COUNT)
        return "its collector does not understand the request: use the mtracer that came with its "
               "libmtrace.so";
    request->label[sizeof request->label - 1] = 0;
    return NULL;
}

static bool admit(void) {
    struct client client = {.fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)};
    if (client.fd < 0)
        return false;
    const char *refusal = read_request(&client);
    if (refusal) {
        server_reply(client.fd, &(struct control_reply){.failed = true}, refusal);
        return true;
    }
    bool is_adopted = client.request.op == CONTROL_COUNT_ADOPTED;
    /* These can come faster than rounds. */
    if (is_adopted || client.request.op == CONTROL_COUNT_HELPER) {
        saw_adoption |= is_adopted;
        helpers++;
        close(client.fd);
        return true;
    }
    pthread_mutex_lock(&lock);
    VEC_PUSH(waiting, client);
    pthread_mutex_unlock(&lock);
    return true;
}

/* Not process_block_ring_doorbell: the program may have cleared the flag that it goes by. */
static void wake_drainer(void) {
    process.block->doorbell++;
    futex_wake(&process.block->doorbell);
}

static void *serve(void *unused) {
    struct pollfd watched[] = {{.fd = stopper, .events = POLLIN},
                               {.fd = listener, .events = POLLIN},
                               {.fd = process.pid_fd, .events = POLLIN}};
    while (poll(watched, COUNT_OF(watched), -1) < 0 || !watched[0].revents) {
        if (watched[1].revents && !admit())
            sleep_ms(10); /* out of descriptors */
        if (watched[2].revents) {
            watched[2].fd = -1;
            saw_death = true;
        }
        wake_drainer();
    }
    for (int left = SOMAXCONN; left && admit(); left--)
        continue;
    return unused;
}

void server_start(void) {
    listener = control_listen(process.pid, getpid());
    stopper = eventfd(0, EFD_CLOEXEC);
    is_running = stopper >= 0 && thread_start(&thread, STACK_BYTES, serve, NULL);
    if (listener < 0 || !is_running)
        output_log("cannot open the control socket: mtracer will not find this process");
}

void server_stop(void) {
    if (is_running && !eventfd_write(stopper, 1))
        pthread_join(thread, NULL);
    close(listener);
}

size_t server_take(struct client *clients, size_t limit) {
    pthread_mutex_lock(&lock);
    size_t count = waiting.count < limit ? waiting.count : limit;
    if (count) {
        memcpy(clients, waiting.items, count * sizeof *clients);
        waiting.count -= count;
        memmove(waiting.items, waiting.items + count, waiting.count * sizeof *clients);
    }
    pthread_mutex_unlock(&lock);
    return count;
}

bool server_saw_death(void) {
    return saw_death;
}

bool server_saw_adoption(void) {
    return saw_adoption;
}

int64_t server_helper_count(void) {
    return helpers;
}

void server_before_fork(void) {
    pthread_mutex_lock(&lock);
}

void server_after_fork(bool in_child) {
    if (in_child) {
        waiting.count = 0;
        saw_death = saw_adoption = false;
        helpers = 0;
    }
    pthread_mutex_unlock(&lock);
}
