/* Workers that reach the scheduler but not each other would otherwise show only after loading. */
#include "executor/steps/builtins.h"
#include "proto/address.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

enum { CONNECT_SECONDS = 3 };

static bool dial(const char *text, struct error *error) {
    struct address address = {0};
    if (!address_parse(text, &address, error) || !address_resolve(&address, error))
        return false;
    char port[8];
    snprintf(port, sizeof(port), "%u", address.port);
    struct addrinfo *found;
    if (getaddrinfo(address.host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) !=
        0)
        return fail(error, "its address is not usable");
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool ok = fd >= 0 &&
              setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){CONNECT_SECONDS},
                         sizeof(struct timeval)) == 0 &&
              connect(fd, found->ai_addr, found->ai_addrlen) == 0;
    if (!ok)
        error_set(error, ERROR_FAILED, "%s", errno == EINPROGRESS ? "no answer" : strerror(errno));
    if (fd >= 0)
        close(fd);
    freeaddrinfo(found);
    return ok;
}

bool reach_task(struct task *task, struct error *error) {
    const char *name;
    const json_t *address;
    json_object_foreach ((json_t *)task_arguments(task), name, address)
        if (!dial(json_string_value(address), error))
            return fail(error,
                        "worker %s at %s cannot reach worker %s at %s (%s). Workers must reach "
                        "each other directly: "
                        "open their --ports, and check %s's --listen and --advertise",
                        task_worker_name(task), task_host(task), name, json_string_value(address),
                        error->message, name);
    return true;
}
