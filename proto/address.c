#include "proto/address.h"

#include "common/text.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_%"

bool address_parse(const char *text, struct address *address, struct error *error) {
    /* Dask's users are used to this prefix. */
    const char *host = text_starts_with(text, "tcp://") ? text + strlen("tcp://") : text;
    bool bracketed = *host == '[';
    host += bracketed;
    size_t host_size = strspn(host, bracketed ? NAME_LETTERS ":" : NAME_LETTERS);
    const char *rest = host + host_size;
    int64_t port = address->port;
    if (*text == '\0' || host_size >= sizeof(address->host) || (bracketed && *rest++ != ']') ||
        (*rest != '\0' && (*rest != ':' || !text_to_integer(rest + 1, &port))) || port < 0 ||
        port > UINT16_MAX)
        return fail_usage(error, "\"%.80s\" is not an address: write HOST:PORT", text);
    if (host_size > 0)
        snprintf(address->host, sizeof(address->host), "%.*s", (int)host_size, host);
    address->port = (uint16_t)port;
    return true;
}

struct address_text address_format(const struct address *address) {
    struct address_text out;
    snprintf(out.text, sizeof(out.text), strchr(address->host, ':') ? "[%s]:%u" : "%s:%u",
             address->host, address->port);
    return out;
}

bool address_of_scheduler(const char *text, struct address *out, struct error *error) {
    *out = (struct address){"127.0.0.1", SCHEDULER_PORT};
    if (text == NULL && ((text = getenv("COPSE_SCHEDULER")) == NULL || *text == '\0'))
        return true;
    return address_parse(text, out, error);
}

bool address_resolve(struct address *address, struct error *error) {
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    int cause = getaddrinfo(address->host, NULL, &hints, &found);
    if (cause != 0)
        return fail_as(error, ERROR_UNAVAILABLE, "cannot find the host %s: %s", address->host,
                       gai_strerror(cause));
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *other = found->ai_next; other != NULL; other = other->ai_next)
        if (other->ai_family == AF_INET && chosen->ai_family != AF_INET)
            chosen = other;
    getnameinfo(chosen->ai_addr, chosen->ai_addrlen, address->host, sizeof(address->host), NULL, 0,
                NI_NUMERICHOST);
    freeaddrinfo(found);
    return true;
}

bool host_is_loopback(const char *host) {
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, host, &v4) == 1)
        return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6);
    return strcasecmp(host, "localhost") == 0;
}

bool host_is_wildcard(const char *host) {
    return strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0;
}

void address_name_this_machine(struct address *address) {
    if (host_is_wildcard(address->host))
        gethostname(address->host, sizeof(address->host) - 1);
}
