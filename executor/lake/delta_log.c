/* Which commits and checkpoint make up the wanted version. */
#include "common/url.h"
#include "executor/lake/delta.h"

#include <inttypes.h>
#include <sys/param.h>

#define DIGITS "0123456789"
enum { VERSION_DIGITS = 20, PART_DIGITS = 10, UUID_CHARACTERS = 36 };

struct log_file {
    const struct store_entry *entry;
    int64_t version;
    uint32_t part, parts; /* of a checkpoint */
};

/* Both rise by version, as their names do. */
struct log {
    ARRAY(struct log_file) commits, checkpoints;
};

/* `rest` is what follows "N.checkpoint.". */
static bool read_checkpoint_name(const char *rest, struct log_file *file) {
    size_t stem = strcspn(rest, ".");
    int used = 0;
    file->part = file->parts = 1;
    if (strcmp(rest, "parquet") == 0)
        return true;
    if (stem == UUID_CHARACTERS)
        return strcmp(rest + stem, ".parquet") == 0 || strcmp(rest + stem, ".json") == 0;
    return stem == PART_DIGITS &&
           sscanf(rest, "%10" SCNu32 ".%10" SCNu32 ".parquet%n", &file->part, &file->parts,
                  &used) == 2 &&
           used > 0 && rest[used] == '\0' && file->part >= 1 && file->part <= file->parts;
}

static void add_file(struct log *log, const struct store_entry *entry) {
    static const char infix[] = ".checkpoint.";
    char *name = store_entry_name(entry), *rest;
    struct log_file file = {entry, strtoll(name, &rest, 10)};
    if (strspn(name, DIGITS) == VERSION_DIGITS && file.version < INT64_MAX) {
        if (strcmp(rest, ".json") == 0)
            array_push(&log->commits, file);
        else if (text_starts_with(rest, infix) && entry->size > 0 &&
                 read_checkpoint_name(rest + strlen(infix), &file))
            array_push(&log->checkpoints, file);
    }
    free(name);
}

static int compare_checkpoints(const void *left, const void *right) {
    const struct log_file *a = left, *b = right;
    if (a->version != b->version)
        return a->version < b->version ? -1 : 1;
    return a->parts != b->parts ? (a->parts > b->parts) - (a->parts < b->parts)
                                : (a->part > b->part) - (a->part < b->part);
}

/* The last part of the newest one that is complete and not after `version`, or NULL. */
static const struct log_file *find_checkpoint(const struct log *log, int64_t version) {
    for (size_t i = log->checkpoints.count; i-- > 0;) {
        const struct log_file *last = &log->checkpoints.items[i];
        if (last->version > version || last->part != last->parts || i + 1 < last->parts)
            continue;
        const struct log_file *first = last + 1 - last->parts;
        if (first->version == last->version && first->parts == last->parts && first->part == 1)
            return last;
    }
    return NULL;
}

static bool take_commit_time(void *time_ms, const json_t *action, struct error *error) {
    (void)error;
    int64_t *out = time_ms;
    *out = json_get_int(json_object_get(action, "commitInfo"), "inCommitTimestamp", *out);
    return true;
}

/* A commit's time is that of its file, unless the table keeps it in the commit. Clocks may go back,
 * so no commit counts as earlier than the one before. */
static bool find_version_at(const struct log *log, int64_t time_ms, int64_t *out,
                            struct error *error) {
    int64_t *times = xcalloc(log->commits.count + 1, sizeof(int64_t));
    for (size_t i = 0; i < log->commits.count; i++) {
        const struct store_entry *entry = log->commits.items[i].entry;
        int64_t own =
            (int64_t)(entry->written_ms ? entry->written_ms : entry->file.modified_ns / 1000000);
        times[i] = i > 0 ? MAX(own, times[i - 1]) : own;
    }
    size_t low = 0, high = log->commits.count; /* the first that is too late */
    bool ok = true;
    while (ok && low < high) {
        size_t middle = low + (high - low) / 2;
        struct action_reading reading = {(const char *[]){"commitInfo", NULL}, take_commit_time,
                                         &times[middle]};
        ok = delta_read_actions(log->commits.items[middle].entry, &reading, error);
        *(times[middle] > time_ms ? &high : &low) = middle + (times[middle] <= time_ms);
    }
    free(times);
    *out = low > 0 ? log->commits.items[low - 1].version : 0;
    return ok && (low > 0 || fail(error, "--as-of: its log has no commit as early as that"));
}

static bool choose_version(const struct snapshot *snapshot, const struct log *log, int64_t *out,
                           struct error *error) {
    const struct log_file *checkpoint = find_checkpoint(log, INT64_MAX);
    int64_t newest =
        MAX(log->commits.count ? log->commits.items[log->commits.count - 1].version : -1,
            checkpoint ? checkpoint->version : -1);
    *out = newest;
    if (newest < 0)
        return fail(error, "the folder _delta_log of this Delta Lake table has no commit");
    if (snapshot->has_time)
        return find_version_at(log, snapshot->time_ms, out, error);
    if (snapshot->version != NULL && (!text_to_integer(snapshot->version, out) || *out < 0))
        return fail_usage(error, "--table-version %s: a Delta table's versions are 0, 1 and so on",
                          snapshot->version);
    return *out <= newest ||
           fail(error, "it has no version %" PRId64 "; the newest is %" PRId64, *out, newest);
}

static bool collect_files(const struct log *log, struct delta_files *out, struct error *error) {
    const struct log_file *checkpoint = find_checkpoint(log, out->version);
    for (uint32_t i = 0; checkpoint != NULL && i < checkpoint->parts; i++)
        array_push(&out->checkpoint, (checkpoint - i)->entry);
    int64_t wanted = out->version, covered = checkpoint ? checkpoint->version : -1;
    for (size_t i = log->commits.count; i-- > 0 && wanted > covered;) {
        if (log->commits.items[i].version == wanted) {
            array_push(&out->commits, log->commits.items[i].entry);
            wanted--;
        }
    }
    if (wanted == covered)
        return true;
    bool is_gap = log->commits.count > 0 && log->commits.items[0].version < wanted;
    return fail(error, "version %" PRId64 " needs _delta_log/%020" PRId64 ".json, %s", out->version,
                wanted,
                is_gap ? "which is missing: the log has a gap"
                       : "which the log no longer has: it has been cleaned up");
}

bool delta_choose_files(const struct snapshot *snapshot, const struct store_listing *listing,
                        struct delta_files *out, struct error *error) {
    struct log log = {0};
    *out = (struct delta_files){0};
    array_each (entry, &listing->entries)
        add_file(&log, entry);
    array_sort(&log.checkpoints, compare_checkpoints);
    bool ok =
        choose_version(snapshot, &log, &out->version, error) && collect_files(&log, out, error);
    array_free(&log.commits);
    array_free(&log.checkpoints);
    return ok;
}

void delta_files_free(struct delta_files *files) {
    array_free(&files->commits);
    array_free(&files->checkpoint);
}
