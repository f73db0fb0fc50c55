/* The actions in a file of the log, one at a time. */
#include "common/url.h"
#include "executor/lake/arrow_records.h"
#include "executor/lake/delta.h"

#include <sys/param.h>

enum { CHUNK_BYTES = 1 << 20, LINE_BYTES_MAX = 64 << 20 };

/* Most lines of a pass over the log are of no interest to it, and parsing is most of its time. */
static bool may_be_wanted(const struct action_reading *reading, struct bytes line) {
    for (const char *const *member = reading->members; *member != NULL; member++)
        if (memmem(line.data, line.size, *member, strcspn(*member, ".")) != NULL)
            return true;
    return false;
}

/* The last line is always parsed, as it shows whether the file is whole. */
static bool read_line(const struct action_reading *reading, struct bytes line, bool is_last,
                      struct error *error) {
    if (line.size <= 1 || !(is_last || may_be_wanted(reading, line)))
        return true;
    json_error_t fault;
    json_t *action = json_loadb((const char *)line.data, line.size, JSON_ALLOW_NUL, &fault);
    bool ok = action != NULL ? reading->visit(reading->context, action, error)
                             : fail(error, "the file is cut short or damaged: %s", fault.text);
    json_decref(action);
    return ok;
}

static bool read_lines(struct store_file *file, const struct action_reading *reading,
                       struct error *error) {
    struct buffer text = {0};
    uint64_t size = store_size(file), number = 1;
    bool ok = size > 0 || fail(error, "the file is cut short: it is empty");
    for (uint64_t offset = 0; ok && offset < size;) {
        size_t count = MIN(size - offset, CHUNK_BYTES), used = 0;
        ok = store_read(file, offset, count, buffer_reserve(&text, count), error);
        text.size += count;
        offset += count;
        while (ok && used < text.size) {
            const uint8_t *start = text.data + used, *end = memchr(start, '\n', text.size - used);
            if (end == NULL && offset < size)
                break;
            struct bytes line = {start, end != NULL ? (size_t)(end - start) : text.size - used};
            used += line.size + (end != NULL);
            ok = read_line(reading, line, offset == size && used == text.size, error) ||
                 fail_in(error, "line %llu", (unsigned long long)number);
            number++;
        }
        buffer_drop_front(&text, used);
        ok = ok && (text.size <= LINE_BYTES_MAX ||
                    fail(error, "line %llu is longer than %s", (unsigned long long)number,
                         format_bytes(LINE_BYTES_MAX).text));
    }
    buffer_free(&text);
    return ok;
}

bool delta_read_actions(const struct store_entry *entry, const struct action_reading *reading,
                        struct error *error) {
    struct store_file *file;
    store_announce(entry, 0, STORE_TO_END);
    if (!store_open(entry, &file, error))
        return false;
    char *path = url_without_query(entry->path);
    bool ok =
        text_ends_with(path, ".parquet")
            ? arrow_read_records(file, reading->members, reading->visit, reading->context, error)
            : read_lines(file, reading, error);
    /* The log is read twice. */
    store_keep(file);
    store_close(file);
    free(path);
    return ok || fail_in(error, "%s", url_shown(entry->path).text);
}
