#include "collector/output/reply.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

void reply_send(int fd, struct control_reply *reply, const char *text, int passed_fd) {
    reply->version = CONTROL_VERSION;
    snprintf(reply->text, sizeof reply->text, "%s", text);
    control_send_reply(fd, reply, passed_fd);
    shutdown(fd, SHUT_RDWR); /* a forked collector may have a copy */
    close(fd);
}

void reply_refuse(int fd, const char *cause) {
    reply_send(fd, &(struct control_reply){.failed = true}, cause, -1);
}
