#include "common/output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void output_open(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
    /* The write then fails, and the caller can still save what it has elsewhere. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

bool output_flush(struct error *error) {
    /* The stream remembers that a write failed, but not why. */
    static int cause;
    if (fflush(stdout) != 0 && cause == 0)
        cause = errno;
    return !ferror(stdout) || fail(error, "cannot write to standard output%s%s", cause ? ": " : "",
                                   cause ? strerror(cause) : "");
}

int output_exit_status(const char *program) {
    struct error error;
    if (output_flush(&error))
        return 0;
    fprintf(stderr, "%s: %s\n", program, error.message);
    return 1;
}
