/* Reads text whole and then in two partitions: if both succeed, they find as many rows. */
#pragma once

#include "executor/table/reader.h"
#include "executor/table/text/types.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

static inline bool count_batch(void *rows, const struct batch *batch, struct error *error) {
    struct column_copy copy = {0};
    for (size_t i = 0; i < batch->column_count; i++)
        column_take(&batch->columns[i], batch->picks, &copy);
    column_copy_free(&copy);
    batch_fail_at(batch, picked(batch->picks, batch->picks.count - 1), error);
    *(int64_t *)rows += (int64_t)batch->picks.count;
    return true;
}

static inline bool count_dropped(void *rows, struct reader *reader, struct error *error) {
    (void)error;
    *(int64_t *)rows += (int64_t)reader->dropped_rows;
    return true;
}

/* -1 if it is refused. */
static inline int64_t count_rows(const char *path, size_t size, size_t cut, const json_t *spec,
                                 bool keeps_empty_rows) {
    const json_int_t bounds[] = {0, (json_int_t)cut, (json_int_t)size};
    json_t *findings = json_object(), *types = NULL;
    struct error error = {0};
    int64_t rows = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < 2 && bounds[i] < bounds[2]; i++) {
        json_t *share = json_pack("[{s{ss sI} sI sI}]", "file", "path", path, "size", bounds[2],
                                  "begin", bounds[i], "end", bounds[i + 1]);
        struct read_options options = {spec, .keeps_empty_rows = keeps_empty_rows,
                                       .findings = json_object()};
        ok = scan_share(share, &options, &(struct scan_visitor){count_batch, count_dropped, &rows},
                        &error);
        findings_append(findings, options.findings);
        json_decref(options.findings);
        json_decref(share);
    }
    if (ok)
        types_settle((struct type_evidence){findings}, spec, NULL, NULL, &types, &error);
    json_decref(findings);
    json_decref(types);
    return ok ? rows : -1;
}

/* The first byte chooses the flags and the cut. `lead` goes before the rest. */
static inline void try_table(const char *lead, const uint8_t *data, size_t size) {
    static const char *const specs[] = {
        "{}", "{\"drop-bad-rows\": true}",
        "{\"no-header\": true, \"drop-bad-rows\": true, \"missing\": [\"1\"]}",
        "{\"encoding\": \"latin1\", \"decimal\": \"comma\", \"separator\": \";\"}"};
    if (size < 2)
        return;
    int fd = memfd_create("table", 0);
    INSIST(write(fd, lead, strlen(lead)) >= 0 && write(fd, data + 1, size - 1) >= 0);
    char *path = xasprintf("/proc/self/fd/%d", fd);
    json_t *spec = json_loads(specs[data[0] % 4], 0, NULL);
    size += strlen(lead) - 1;
    int64_t whole = count_rows(path, size, size, spec, size % 2);
    int64_t shared = count_rows(path, size, 1 + data[0] / 4 * (size - 1) / 64, spec, size % 2);
    INSIST(whole < 0 || shared < 0 || whole == shared);
    json_decref(spec);
    free(path);
    close(fd);
}
