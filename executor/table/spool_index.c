#include "executor/table/spool_index.h"

#include "common/files.h"
#include "common/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static char *path_of(const char *scratch, const char *what, struct spool_name name) {
    return xasprintf("%s/%s-%" PRIu64 "-%zu-%zu", scratch, what, name.share, name.piece, name.set);
}

char *spool_path(const char *scratch, struct spool_name name) {
    return path_of(scratch, "spool", name);
}

/* Both free `path`. */
static bool write_file(char *path, struct bytes contents, struct error *error) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool ok = (fd >= 0 && fd_write_all(fd, contents.data, contents.size)) ||
              fail_errno(error, "cannot write %s", path);
    if (fd >= 0)
        close(fd);
    free(path);
    return ok;
}

static bool read_file(char *path, struct buffer *out, struct error *error) {
    bool ok = file_read(path, SSIZE_MAX, out, error);
    free(path);
    return ok;
}

bool spool_layout_write(const char *scratch, struct spool_name name, const struct summary *summary,
                        struct error *error) {
    json_t *layout = json_array();
    struct buffer text = {0};
    array_each (column, &summary->columns)
        json_array_append_new(layout, json_pack("{ss so}", "name", column->name, "names",
                                                dictionary_to_json(&column->names)));
    json_write(&text, layout);
    bool ok = write_file(path_of(scratch, "layout", name), buffer_bytes(&text), error);
    buffer_free(&text);
    json_decref(layout);
    return ok;
}

json_t *spool_layout_read(const char *scratch, struct spool_name name, struct error *error) {
    struct buffer text = {0};
    json_t *layout = read_file(path_of(scratch, "layout", name), &text, error)
                         ? json_from_bytes(buffer_bytes(&text), error)
                         : NULL;
    buffer_free(&text);
    return layout;
}

bool spool_index_write(const char *scratch, uint64_t share, size_t set, const uint64_t *rows,
                       size_t pieces, struct error *error) {
    return write_file(path_of(scratch, "index", (struct spool_name){share, .set = set}),
                      (struct bytes){(const uint8_t *)rows, pieces * sizeof(*rows)}, error);
}

bool spool_index_read(const char *scratch, uint64_t share, size_t set, struct buffer *rows,
                      struct error *error) {
    return read_file(path_of(scratch, "index", (struct spool_name){share, .set = set}), rows,
                     error);
}

bool share_summary_write(const char *scratch, uint64_t share, struct bytes summary,
                         struct error *error) {
    return write_file(path_of(scratch, "summary", (struct spool_name){share}), summary, error);
}

bool share_summary_read(const char *scratch, uint64_t share, struct buffer *out,
                        struct error *error) {
    return read_file(path_of(scratch, "summary", (struct spool_name){share}), out, error);
}

struct file_visitor {
    const char *scratch;
    bool (*visit)(void *context, const char *path, struct error *error);
    void *context;
};

static bool visit_file(const struct file_visitor *visitor, const char *what, struct spool_name name,
                       struct error *error) {
    char *path = path_of(visitor->scratch, what, name);
    bool ok = visitor->visit(visitor->context, path, error);
    free(path);
    return ok;
}

static bool visit_set(const struct file_visitor *visitor, uint64_t share, size_t set,
                      struct error *error) {
    struct buffer index = {0};
    bool ok = visit_file(visitor, "index", (struct spool_name){share, .set = set}, error) &&
              spool_index_read(visitor->scratch, share, set, &index, error);
    const uint64_t *rows = (const uint64_t *)index.data;
    for (size_t piece = 0; ok && piece < index.size / sizeof(*rows); piece++) {
        struct spool_name name = {share, piece, set};
        ok = rows[piece] == 0 || (visit_file(visitor, "layout", name, error) &&
                                  visit_file(visitor, "spool", name, error));
    }
    buffer_free(&index);
    return ok;
}

bool share_files_visit(const char *scratch, uint64_t share, size_t set_count,
                       bool (*visit)(void *context, const char *path, struct error *error),
                       void *context, struct error *error) {
    struct file_visitor visitor = {scratch, visit, context};
    bool ok = visit_file(&visitor, "summary", (struct spool_name){share}, error);
    for (size_t set = 0; ok && set < set_count; set++)
        ok = visit_set(&visitor, share, set, error);
    return ok;
}

void share_files_remove(const char *scratch, uint64_t share) {
    static const char *const kinds[] = {"summary", "index", "layout", "spool"};
    DIR *folder = opendir(scratch);
    if (folder == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        for (size_t i = 0; i < COUNT_OF(kinds); i++) {
            char prefix[48];
            snprintf(prefix, sizeof(prefix), "%s-%" PRIu64 "-", kinds[i], share);
            if (text_starts_with(entry->d_name, prefix))
                unlinkat(dirfd(folder), entry->d_name, 0);
        }
    }
    closedir(folder);
}
