/* A folder of predictions. While a job writes its parts, a marker names that job, and at the end
 * _SUCCESS takes the marker's place. So parts beside a marker alone are the remains of a job that
 * did not finish, and the next may remove them. With --overwrite, so are those of a job
 * that did. Nothing else is ever removed. */
#include "common/url.h"
#include "executor/steps/scoring.h"

#include <fnmatch.h>
#include <sys/param.h>

#define UNFINISHED "_UNFINISHED"
#define FINISHED "_SUCCESS"
enum { MARKER_BYTES_MAX = 1024 };

static bool has_file(const char *folder, const char *name, bool *out, struct error *error) {
    struct store_listing listing = {0};
    char *path = store_join(folder, name);
    bool ok = store_list_output(path, &listing, error);
    *out = listing.entries.count > 0;
    store_listing_free(&listing);
    free(path);
    return ok;
}

static bool put_file(const char *folder, const char *name, const char *text, struct error *error) {
    char *path = store_join(folder, name);
    bool ok = store_put(path, bytes_of_text(text), error);
    free(path);
    return ok;
}

static bool remove_file(const char *folder, const char *name, struct error *error) {
    char *path = store_join(folder, name);
    bool ok = store_remove(path, error);
    free(path);
    return ok;
}

static bool is_part(const struct store_entry *entry) {
    char *name = store_entry_name(entry);
    bool is_so = fnmatch("part-+([0-9])-+([0-9]).parquet", name, FNM_EXTMATCH) == 0;
    free(name);
    return is_so;
}

/* Lists the parts that may be removed, and fails if anything else is there. */
static bool list_remains(const char *folder, bool is_own, struct store_listing *out,
                         struct error *error) {
    bool is_unfinished = false, is_finished = false;
    if (!store_list_output(folder, out, error))
        return false;
    if (out->entries.count > 0 && !is_own &&
        !(has_file(folder, UNFINISHED, &is_unfinished, error) &&
          has_file(folder, FINISHED, &is_finished, error)))
        return false;
    array_each (entry, &out->entries)
        if (!is_part(entry) || !(is_own || (is_unfinished && !is_finished)))
            return fail(error, "--out: %s is there already; choose an empty folder%s",
                        url_shown(entry->path).text, is_part(entry) ? ", or say --overwrite" : "");
    return true;
}

bool folder_check_free(const char *folder, bool overwrites, struct error *error) {
    struct store_listing remains = {0};
    bool ok = list_remains(folder, overwrites, &remains, error);
    store_listing_free(&remains);
    return ok;
}

bool open_folder_step(struct task *task, const struct folder_arguments *arguments,
                      struct error *error) {
    const char *folder = json_get_text(task_spec(task), "out");
    struct store_listing remains = {0};
    bool is_finished = false;
    bool ok =
        list_remains(folder, arguments->is_repeat || json_get_bool(task_spec(task), "overwrite"),
                     &remains, error) &&
        put_file(folder, UNFINISHED, arguments->writer, error) &&
        has_file(folder, FINISHED, &is_finished, error) &&
        (!is_finished || remove_file(folder, FINISHED, error));
    array_each (entry, &remains.entries)
        ok = ok && store_remove(entry->path, error);
    store_listing_free(&remains);
    return ok;
}

static bool read_marker(const char *folder, bool *has_marker, struct buffer *out,
                        struct error *error) {
    struct store_listing listing = {0};
    struct store_file *file = NULL;
    char *path = store_join(folder, UNFINISHED);
    bool ok = store_list_output(path, &listing, error);
    *has_marker = listing.entries.count > 0;
    if (ok && *has_marker && (ok = store_open(listing.entries.items, &file, error))) {
        size_t size = MIN(store_size(file), MARKER_BYTES_MAX);
        ok = store_read(file, 0, size, buffer_reserve(out, size), error);
        out->size = size;
    }
    store_close(file);
    store_listing_free(&listing);
    free(path);
    return ok;
}

/* An earlier seal may have removed the marker. */
static bool check_writer(const char *folder, const struct folder_arguments *arguments,
                         bool *has_marker, struct error *error) {
    struct buffer writer = {0};
    bool ok = read_marker(folder, has_marker, &writer, error);
    bool is_own = *has_marker ? bytes_equal(buffer_bytes(&writer), bytes_of_text(arguments->writer))
                              : arguments->is_repeat;
    buffer_free(&writer);
    return ok && (is_own || fail(error, "--out: another job has written to %s meanwhile",
                                 url_shown(folder).text));
}

bool seal_folder_step(struct task *task, const struct folder_arguments *arguments,
                      struct error *error) {
    const char *folder = json_get_text(task_spec(task), "out");
    bool has_marker;
    if (!check_writer(folder, arguments, &has_marker, error) ||
        !put_file(folder, FINISHED, "", error))
        return false;
    /* Credentials need not allow deleting, and beside _SUCCESS the marker means nothing. */
    if (has_marker)
        remove_file(folder, UNFINISHED, &(struct error){0});
    return true;
}
