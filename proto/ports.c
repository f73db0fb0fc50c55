#include "proto/ports.h"

#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

/* A worker's own, a tracker's and a rank's. */
enum { PORTS_MIN = 3 };

bool ports_parse(const char *text, struct ports *out, struct error *error) {
    *out = (struct ports){0};
    unsigned first, last;
    char extra;
    if (text == NULL || *text == '\0')
        return true;
    if (sscanf(text, "%6u%*1[-:]%6u%c", &first, &last, &extra) != 2 || first == 0 ||
        last > UINT16_MAX || last < first + PORTS_MIN - 1)
        return fail_usage(
            error, "--ports takes a range of at least %d ports, such as 7800-7899, not \"%.40s\"",
            PORTS_MIN, text);
    *out = (struct ports){(uint16_t)first, (uint16_t)last};
    return true;
}

static bool can_bind(const char *host, unsigned port) {
    char service[12];
    snprintf(service, sizeof(service), "%u", port);
    struct addrinfo *found, hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    if (getaddrinfo(host, service, &hints, &found) != 0)
        return false;
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool ok = fd >= 0 && bind(fd, found->ai_addr, found->ai_addrlen) == 0;
    if (fd >= 0)
        close(fd);
    freeaddrinfo(found);
    return ok;
}

bool host_is_local(const char *host) {
    return can_bind(host, 0);
}

bool ports_find_free(struct ports ports, const char *host, double start, uint16_t *out,
                     struct error *error) {
    unsigned count = ports.last - ports.first + 1U;
    *out = 0;
    for (unsigned i = 0; ports.first != 0 && i < count; i++)
        if (can_bind(host,
                     *out = (uint16_t)(ports.first + ((unsigned)(start * count) + i) % count)))
            return true;
    return ports.first == 0 || fail(error,
                                    "no port of --ports %u-%u is free on %s; one that was used "
                                    "stays taken for a minute, so widen the range",
                                    ports.first, ports.last, host);
}
