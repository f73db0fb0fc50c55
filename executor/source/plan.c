#include "executor/source/plan.h"

/* Every round waits for the slowest worker, so a file is cut to keep workers within an eighth of
 * their due. Uneven threads only slow the load, so there a cut has to gain much more. */
#define WORKER_SLACK_DIVISOR 8
#define WORKER_CUT_BYTES_MIN (64U << 10)
#define THREAD_SLACK_DIVISOR 2
#define THREAD_CUT_BYTES_MIN (16U << 20)

/* Positions count bytes from the start of the first file, as if the files were one. */
struct files {
    const struct store_entry *entries;
    uint64_t *starts; /* and then the end */
    size_t count;
};

static size_t file_at(const struct files *files, uint64_t position) {
    size_t low = 0, high = files->count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(files->starts[middle] <= position ? &low : &high) = middle;
    }
    return low;
}

static bool is_worth_cutting(const struct store_entry *entry, uint64_t before, uint64_t after,
                             uint64_t slack, uint64_t size_min) {
    return before > slack && after > slack && entry->size >= size_min && !entry->whole_only;
}

/* The nearer end of the file that `ideal` falls in, or `ideal` if the file is worth cutting. */
static uint64_t place_cut(const struct files *files, uint64_t ideal, uint64_t slack,
                          uint64_t size_min) {
    if (ideal == files->starts[files->count])
        return ideal;
    size_t file = file_at(files, ideal);
    uint64_t before = ideal - files->starts[file], after = files->starts[file + 1] - ideal;
    if (is_worth_cutting(&files->entries[file], before, after, slack, size_min))
        return ideal;
    return before < after ? ideal - before : ideal + after;
}

static json_t *share_between(const struct files *files, uint64_t begin, uint64_t end,
                             uint64_t slack) {
    json_t *share = json_array();
    while (begin < end) {
        size_t file = file_at(files, begin);
        uint64_t start = files->starts[file];
        uint64_t stop = files->starts[file + 1] < end ? files->starts[file + 1] : end;
        json_array_append_new(
            share, json_pack("{so sI sI sI}", "file", store_entry_to_json(&files->entries[file]),
                             "begin", (json_int_t)(begin - start), "end",
                             (json_int_t)(stop - start), "slack", (json_int_t)slack));
        begin = stop;
    }
    return share;
}

static uint64_t part_of(uint64_t whole, uint64_t parts, uint64_t of) {
    return (uint64_t)((__uint128_t)whole * parts / of);
}

static void share_among_threads(const struct files *files, uint64_t begin, uint64_t end,
                                uint32_t threads, uint64_t slack, json_t *shares) {
    for (uint64_t thread = 1, from = begin; thread <= threads; thread++) {
        uint64_t to =
            place_cut(files, begin + part_of(end - begin, thread, threads),
                      (end - begin) / threads / THREAD_SLACK_DIVISOR, THREAD_CUT_BYTES_MIN);
        to = thread == threads || to > end ? end : to < from ? from : to;
        json_array_append_new(shares, share_between(files, from, to, slack));
        from = to;
    }
}

json_t *plan_shares(const struct store_listing *listing, const uint32_t *threads,
                    size_t worker_count) {
    struct files files = {listing->entries.items, NULL, listing->entries.count};
    files.starts = xcalloc(files.count + 1, sizeof(uint64_t));
    for (size_t i = 0; i < files.count; i++)
        files.starts[i + 1] = files.starts[i] + files.entries[i].size;
    uint64_t bytes = files.starts[files.count], all_threads = 0, threads_so_far = 0, begin = 0;
    for (size_t i = 0; i < worker_count; i++)
        all_threads += threads[i];

    json_t *shares = json_array();
    for (size_t i = 0; i < worker_count; i++) {
        uint64_t slack = bytes / worker_count / WORKER_SLACK_DIVISOR;
        threads_so_far += threads[i];
        uint64_t end = place_cut(&files, part_of(bytes, threads_so_far, all_threads), slack,
                                 WORKER_CUT_BYTES_MIN);
        end = end < begin ? begin : end;
        share_among_threads(&files, begin, end, threads[i], slack, shares);
        begin = end;
    }
    free(files.starts);
    return shares;
}

struct partition partition_from_json(const json_t *json) {
    return (struct partition){store_entry_from_json(json_object_get(json, "file")),
                              json_get_int(json, "begin", 0), json_get_int(json, "end", 0),
                              json_get_int(json, "slack", 0)};
}

/* Where a cut falls that is meant to be `offset` bytes into the partition, or outside it. */
static uint64_t cut_within(const struct partition *partition, double offset) {
    uint64_t size = partition->end - partition->begin;
    uint64_t before = offset <= 0 ? 0 : offset >= (double)size ? size : (uint64_t)offset;
    if (is_worth_cutting(&partition->entry, before, size - before, partition->slack,
                         WORKER_CUT_BYTES_MIN))
        return partition->begin + before;
    return before < size - before ? partition->begin : partition->end;
}

json_t *plan_piece(const json_t *share, double from, double to) {
    double bytes = 0, before = 0;
    for (size_t i = 0; i < json_array_size(share); i++) {
        struct partition partition = partition_from_json(json_array_get(share, i));
        bytes += (double)(partition.end - partition.begin);
    }
    json_t *piece = json_array();
    for (size_t i = 0; i < json_array_size(share); i++) {
        struct partition partition = partition_from_json(json_array_get(share, i));
        uint64_t begin = cut_within(&partition, from * bytes - before);
        uint64_t end = cut_within(&partition, to * bytes - before);
        before += (double)(partition.end - partition.begin);
        if (begin == end)
            continue;
        json_t *part = json_copy(json_array_get(share, i));
        json_object_set_new(part, "begin", json_integer((json_int_t)begin));
        json_object_set_new(part, "end", json_integer((json_int_t)end));
        json_array_append_new(piece, part);
    }
    return piece;
}
