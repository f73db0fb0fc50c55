/* The executor's end of its channel to the worker. */
#include "executor/executor.h"

#include "common/files.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

enum { READ_BYTES = 64 * KIB };

static struct buffer outgoing, incoming;
static size_t consumed;

void executor_die(void) {
    if (getpgrp() == getpid())
        kill(0, SIGKILL);
    _exit(1);
}

void line_send(const struct message *message) {
    outgoing.size = 0;
    channel_encode(message, &outgoing);
    if (!fd_write_all(CHANNEL_FD, outgoing.data, outgoing.size))
        executor_die();
}

static bool read_more(int timeout_ms) {
    if (timeout_ms >= 0 && poll(&(struct pollfd){CHANNEL_FD, POLLIN}, 1, timeout_ms) <= 0)
        return false;
    buffer_drop_front(&incoming, consumed);
    consumed = 0;
    ssize_t size = read(CHANNEL_FD, buffer_reserve(&incoming, READ_BYTES), READ_BYTES);
    if (size == 0 || (size < 0 && errno != EINTR))
        executor_die();
    incoming.size += size > 0 ? (size_t)size : 0;
    return true;
}

bool line_receive(struct message *out, int timeout_ms) {
    do {
        struct bytes unread = {buffer_reserve(&incoming, 0) - incoming.size + consumed,
                               incoming.size - consumed};
        enum channel_status status = channel_decode(&unread, out);
        consumed = incoming.size - unread.size;
        if (status == CHANNEL_GARBLED)
            executor_die();
        if (status == CHANNEL_MESSAGE)
            return true;
    } while (read_more(timeout_ms));
    return false;
}
