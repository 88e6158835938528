#include "collector/output/reply.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

void reply_send(int fd, struct control_reply *reply, const char *text, int passed_fd) {
    reply->version = CONTROL_VERSION;
    snprintf(reply->text, sizeof reply->text, "%s", text);
    control_send_reply(fd, reply, (struct control_passed){passed_fd, -1});
    enum { OPENING_MS = 2000 }; /* the client hangs up once it has opened that descriptor */
    if (passed_fd >= 0 && control_is_pipe(fd))
        poll(&(struct pollfd){.fd = fd}, 1, OPENING_MS);
    shutdown(fd, SHUT_RDWR); /* a forked collector may have a copy */
    close(fd);
}

void reply_refuse(int fd, const char *cause) {
    reply_send(fd, &(struct control_reply){.failed = true}, cause, -1);
}
