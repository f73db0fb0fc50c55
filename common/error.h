/* A function that can fail returns false and fills in its last argument. */
#pragma once

#include <stdbool.h>

/* These numbers travel in messages and equal the public `copse_status`. Only add at the end. */
enum error_code {
    ERROR_NONE,
    ERROR_FAILED,      /* bad data, a failed task: trying again will not help */
    ERROR_USAGE,       /* a wrong argument, flag or parameter */
    ERROR_UNAVAILABLE, /* no scheduler, no workers: worth trying again */
    ERROR_TIMEOUT,
    ERROR_CANCELLED,
    ERROR_REFUSED, /* a wrong key or protocol version */
    ERROR_CRASHED, /* the process that ran a task died */
    ERROR_WORKER_LOST,
    /* A job's process died of a SIGKILL that its worker did not send. No client gets this code. */
    ERROR_KILLED,
    ERROR_CODE_COUNT
};

#define ERROR_MESSAGE_BYTES 2048

struct error {
    enum error_code code;
    char message[ERROR_MESSAGE_BYTES];
};

/* The arguments may point into `error`. A long message is cut at a character's end. */
void error_set(struct error *error, enum error_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Puts "context: " before the message. */
void error_prefix(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Sets "context: " and the text of errno. */
void error_set_errno(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* What a program exits with: 2 for wrong usage, 75 if it is worth trying again, otherwise 1. */
static inline int error_exit_status(const struct error *error) {
    return error->code == ERROR_USAGE ? 2 : error->code == ERROR_UNAVAILABLE ? 75 : 1;
}

static inline bool error_false(void) {
    return false;
}

/* For `return fail(error, ...)`. Macros, so that the analyzer sees the false. */
#define fail_as(error, code, ...) (error_set(error, code, __VA_ARGS__), error_false())
#define fail(error, ...) fail_as(error, ERROR_FAILED, __VA_ARGS__)
#define fail_usage(error, ...) fail_as(error, ERROR_USAGE, __VA_ARGS__)
#define fail_errno(error, ...) (error_set_errno(error, __VA_ARGS__), error_false())
#define fail_in(error, ...) (error_prefix(error, __VA_ARGS__), error_false())
