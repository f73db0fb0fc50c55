#include "common/log.h"

#include "common/alloc.h"
#include "common/text.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

static const char *const level_names[] = {"debug", "info", "warning", "error"};
static enum log_level least_level = LOG_INFO;
static bool as_json;
static void (*keep_copy)(struct bytes line);

const struct flag log_flags[] = {
    {"log-level", "LEVEL", "the least level to log", OPTION_TEXT, 0, "info",
     .choices = "debug|info|warning|error"},
    {"log-format", "FORM", "lines of text or of JSON", OPTION_TEXT, 0, "text",
     .choices = "text|json"},
    {0},
};

void log_configure(const json_t *flags) {
    for (size_t i = 0; i < COUNT_OF(level_names); i++)
        if (strcmp(level_names[i], json_get_text(flags, "log-level")) == 0)
            least_level = (enum log_level)i;
    as_json = strcmp(json_get_text(flags, "log-format"), "json") == 0;
}

static struct short_text timestamp(void) {
    struct timespec now;
    struct tm parts;
    struct short_text out;
    clock_gettime(CLOCK_REALTIME, &now);
    size_t size = strftime(out.text, sizeof(out.text), "%FT%T", gmtime_r(&now.tv_sec, &parts));
    snprintf(out.text + size, sizeof(out.text) - size, ".%03dZ", (int)(now.tv_nsec / 1000000));
    return out;
}

void log_copy_to(void (*keep)(struct bytes line)) {
    keep_copy = keep;
}

static void print_text(enum log_level level, struct log_subject subject, const char *message) {
    struct buffer about = {0};
    if (subject.job != 0)
        buffer_printf(&about, "job %" PRIu64 ": ", subject.job);
    if (subject.worker != NULL)
        buffer_printf(&about, "worker %s: ", subject.worker);
    print_inert(stderr, "%s %s: %s%s", timestamp().text, level_names[level], buffer_text(&about),
                message);
    buffer_free(&about);
}

void log_about(enum log_level level, struct log_subject subject, const char *format, ...) {
    bool is_printed = level >= least_level, is_kept = keep_copy != NULL && level > LOG_DEBUG;
    if (!is_printed && !is_kept)
        return;
    struct buffer message = {0}, line = {0};
    BUFFER_FORMAT(&message, format);
    json_t *fields =
        json_pack("{ss ss so* ss* so}", "time", timestamp().text, "level", level_names[level],
                  "job", subject.job ? json_integer((json_int_t)subject.job) : NULL, "worker",
                  subject.worker, "message", json_readable(buffer_bytes(&message)));
    json_write(&line, fields);
    json_decref(fields);
    if (is_kept)
        keep_copy(buffer_bytes(&line));
    if (is_printed && as_json)
        fprintf(stderr, "%s\n", buffer_text(&line));
    else if (is_printed)
        print_text(level, subject, buffer_text(&message));
    buffer_free(&message);
    buffer_free(&line);
}
