/* A daemon's log: a line for each call, on standard error. */
#pragma once

#include "common/flags.h"

enum log_level { LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERROR };

/* What a line is about. Either may be left out. */
struct log_subject {
    uint64_t job;
    const char *worker;
};

extern const struct flag log_flags[];
void log_configure(const json_t *flags);

/* Has `keep`, unless NULL, called with the JSON form of each line but those for debugging. */
void log_copy_to(void (*keep)(struct bytes line));

void log_about(enum log_level level, struct log_subject subject, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define log_info(...) log_about(LOG_INFO, (struct log_subject){0}, __VA_ARGS__)
#define log_warning(...) log_about(LOG_WARNING, (struct log_subject){0}, __VA_ARGS__)
#define log_error(...) log_about(LOG_ERROR, (struct log_subject){0}, __VA_ARGS__)
