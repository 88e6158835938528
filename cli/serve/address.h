/* address.h: where `serve` listens, and which Host headers it answers. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"

#include <netinet/in.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* "127.0.0.1:80", "[::1]:80", "localhost:80", or ":80" for every interface. No name is looked up.
 */
bool address_parse(const char *text, union address *address, struct error *err);
bool address_is_loopback(const union address *address);
/* Appends it as in a URL. */
void address_add(struct buffer *out, const union address *address);
/* Whether a Host header names this machine's loopback. */
bool address_host_is_loopback(const char *host);
