#include "cli/serve/address.h"

#include "protocol/settings.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* `host` is "[" and the address, for IPv6; and may be empty, for every interface. */
static bool convert_host(const char *host, union address *address) {
    if (*host == '[') {
        *address = (union address){.v6.sin6_family = AF_INET6};
        return inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1;
    }
    *address = (union address){.v6.sin6_family = AF_INET}; /* the larger kind, to zero it all */
    if (!strcasecmp(host, "localhost"))
        host = "127.0.0.1";
    return !*host || inet_pton(AF_INET, host, &address->v4.sin_addr) == 1;
}

/* Returns the port's text, which is empty if there is none; or NULL if it is no address. */
static const char *parse_host(const char *text, union address *address) {
    bool is_v6 = *text == '[';
    size_t length = strcspn(text, is_v6 ? "]" : ":");
    char host[INET6_ADDRSTRLEN + 1];
    if (length >= sizeof host || (is_v6 && !text[length]))
        return NULL;
    snprintf(host, sizeof host, "%.*s", (int)length, text);
    if (!convert_host(host, address))
        return NULL;
    const char *rest = text + length;
    if (is_v6)
        rest += strlen("]");
    if (!*rest)
        return rest;
    if (*rest != ':')
        return NULL;
    const char *port = rest + 1;
    if (port[strspn(port, "0123456789")])
        return NULL;
    return port;
}

bool address_parse(const char *text, union address *address, struct error *err) {
    const char *rest = parse_host(text, address);
    uint32_t port;
    if (!rest || !settings_parse_count(rest, 0, UINT16_MAX, &port))
        return error_set(
            err, "\"%s\" is not a numeric address and a port, such as 127.0.0.1:9400 or [::1]:0",
            text);
    address->v4.sin_port = htons((uint16_t)port); /* the same place in both kinds */
    return true;
}

bool address_is_loopback(const union address *address) {
    enum { MAPPED_V4_AT = 12 }; /* the byte of an IPv6 address where an IPv4 one starts */
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(v6) ||
           (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[MAPPED_V4_AT] == IN_LOOPBACKNET);
}

void address_add(struct buffer *out, const union address *address) {
    char host[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_INET6) {
        inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host);
        buffer_printf(out, "[%s]:%u", host, ntohs(address->v6.sin6_port));
    } else {
        inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host);
        buffer_printf(out, "%s:%u", host, ntohs(address->v4.sin_port));
    }
}

bool address_host_is_loopback(const char *host) {
    union address address;
    return parse_host(host, &address) && address_is_loopback(&address);
}
