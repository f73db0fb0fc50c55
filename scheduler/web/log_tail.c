#include "scheduler/web/log_tail.h"

#include "common/log.h"

#include <inttypes.h>
#include <stdlib.h>

static char *lines[LOG_TAIL_LINES];
static uint64_t count;

static void keep(struct bytes line) {
    char **slot = &lines[count++ % LOG_TAIL_LINES];
    free(*slot);
    *slot = bytes_to_text(line);
}

void log_tail_open(void) {
    log_copy_to(keep);
}

void log_tail_close(void) {
    log_copy_to(NULL);
    for (size_t i = 0; i < LOG_TAIL_LINES; i++)
        free(lines[i]);
}

void log_tail_write(uint64_t from, struct buffer *out) {
    if (count > LOG_TAIL_LINES && from < count - LOG_TAIL_LINES)
        from = count - LOG_TAIL_LINES;
    buffer_printf(out, "{\"lines\":[");
    for (uint64_t i = from; i < count; i++)
        buffer_printf(out, "%s%s", i > from ? "," : "", lines[i % LOG_TAIL_LINES]);
    buffer_printf(out, "],\"next\":%" PRIu64 "}", count);
}
