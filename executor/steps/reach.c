/* Workers that reach the scheduler but not each other would otherwise show only after loading. */
#include "executor/boost/xgb.h"
#include "executor/steps/functions.h"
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

bool reach_step(struct task *task, const struct reach_arguments *arguments, struct error *error) {
    for (const struct peer_address *peer = arguments->peers.items;
         peer < arguments->peers.items + arguments->peers.count; peer++)
        if (!dial(peer->address, error))
            return fail(error,
                        "worker %s at %s cannot reach worker %s at %s (%s). Workers must reach "
                        "each other directly: "
                        "open their --ports, and check %s's --listen and --advertise",
                        task_worker_name(task), task_host(task), peer->name, peer->address,
                        error->message, peer->name);
    struct short_text release = xgb_release();
    task_report(task, STEP_REPORT(REACH, release.text));
    return true;
}
