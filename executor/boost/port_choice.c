/* Otherwise the C library declares bind with a union, which only it may define it with. */
#undef _GNU_SOURCE
#define _DEFAULT_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#include "executor/boost/port_choice.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Thread_local struct ports allowed;
static _Thread_local uint16_t next_port;

void port_choice_begin(struct ports ports, uint16_t first_tried) {
    allowed = ports;
    next_port = first_tried;
}

void port_choice_end(void) {
    next_port = 0;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
__attribute__((visibility("default"))) int bind(int fd, const struct sockaddr *address,
                                                socklen_t size) {
    /* The port is at the same place in the addresses of both versions of IP. */
    struct sockaddr_in6 chosen = {0};
    if (next_port != 0 && size <= sizeof(chosen))
        memcpy(&chosen, address, size);
    if ((chosen.sin6_family != AF_INET && chosen.sin6_family != AF_INET6) || chosen.sin6_port != 0)
        return (int)syscall(SYS_bind, fd, address, size);
    for (int left = allowed.last - allowed.first; left >= 0; left--) {
        chosen.sin6_port = htons(next_port);
        next_port = next_port == allowed.last ? allowed.first : next_port + 1;
        int status = (int)syscall(SYS_bind, fd, &chosen, size);
        if (status == 0 || errno != EADDRINUSE)
            return status;
    }
    return -1;
}
