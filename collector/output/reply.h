/* reply.h: answers a client of the control socket, and hangs up. Any thread. */
#pragma once
#include "protocol/control.h"

/* Sends `reply` with `text` in it, and a copy of `passed_fd` unless that is -1. */
void reply_send(int fd, struct control_reply *reply, const char *text, int passed_fd);
void reply_refuse(int fd, const char *cause);
