#include "executor/source/plan.h"

#include <sys/param.h>

/* Every round waits for the slowest worker, so a file is cut to keep workers within an eighth of
 * their due. Uneven threads only slow the load, so there a cut has to gain much more. */
#define WORKER_SLACK_DIVISOR 8
#define WORKER_CUT_BYTES_MIN (64U << 10)
#define THREAD_SLACK_DIVISOR 2
#define THREAD_CUT_BYTES_MIN (16U << 20)

/* Positions count bytes from the start of a share, as if its partitions were one file. */
struct positions {
    const json_t *share;
    uint64_t *starts; /* of the partitions, and then the end */
    size_t count;
};

static struct positions positions_of(const json_t *share) {
    size_t count = json_array_size(share);
    struct positions positions = {share, xcalloc(count + 1, sizeof(uint64_t)), count};
    for (size_t i = 0; i < count; i++) {
        struct partition partition = partition_from_json(json_array_get(share, i));
        positions.starts[i + 1] = positions.starts[i] + partition.end - partition.begin;
    }
    return positions;
}

static size_t partition_at(const struct positions *positions, uint64_t position) {
    size_t low = 0, high = positions->count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(positions->starts[middle] <= position ? &low : &high) = middle;
    }
    return low;
}

static bool is_worth_cutting(const struct store_entry *entry, uint64_t before, uint64_t after,
                             uint64_t slack, uint64_t size_min) {
    return before > slack && after > slack && entry->size >= size_min && !entry->whole_only;
}

/* The nearer end of the partition that `ideal` falls in, or `ideal` if it is worth cutting. */
static uint64_t place_cut(const struct positions *positions, uint64_t ideal, uint64_t slack,
                          uint64_t size_min) {
    if (ideal == positions->starts[positions->count])
        return ideal;
    size_t index = partition_at(positions, ideal);
    struct partition partition = partition_from_json(json_array_get(positions->share, index));
    uint64_t before = ideal - positions->starts[index],
             after = positions->starts[index + 1] - ideal;
    if (is_worth_cutting(&partition.entry, before, after, slack, size_min))
        return ideal;
    return before < after ? ideal - before : ideal + after;
}

static json_t *narrowed(const json_t *partition, uint64_t begin, uint64_t end) {
    /* A table may have hundreds of thousands of files, and few of them are cut. */
    if (json_get_int(partition, "begin", 0) == (int64_t)begin &&
        json_get_int(partition, "end", 0) == (int64_t)end)
        return json_incref((json_t *)partition);
    json_t *copy = json_copy((json_t *)partition);
    json_object_set_new(copy, "begin", json_integer((json_int_t)begin));
    json_object_set_new(copy, "end", json_integer((json_int_t)end));
    return copy;
}

static json_t *share_between(const struct positions *positions, uint64_t begin, uint64_t end) {
    json_t *share = json_array();
    while (begin < end) {
        size_t index = partition_at(positions, begin);
        const json_t *partition = json_array_get(positions->share, index);
        uint64_t first = json_get_int(partition, "begin", 0) + begin - positions->starts[index];
        uint64_t size = MIN(positions->starts[index + 1], end) - begin;
        json_array_append_new(share, narrowed(partition, first, first + size));
        begin += size;
    }
    return share;
}

static uint64_t part_of(uint64_t whole, uint64_t parts, uint64_t of) {
    return (uint64_t)((__uint128_t)whole * parts / of);
}

json_t *plan_whole_file(const struct store_entry *entry, bool has_no_rows) {
    uint64_t end = has_no_rows ? MIN(entry->size, 1) : entry->size;
    return json_pack("{so sI}", "file", store_entry_to_json(entry), "end", (json_int_t)end);
}

json_t *plan_whole_files(const struct store_listing *listing) {
    json_t *share = json_array();
    array_each (entry, &listing->entries)
        json_array_append_new(share, plan_whole_file(entry, false));
    return share;
}

json_t *plan_deal(const json_t *share, const uint32_t *threads, size_t worker_count) {
    struct positions positions = positions_of(share);
    uint64_t bytes = positions.starts[positions.count], all_threads = 0, threads_so_far = 0;
    for (size_t i = 0; i < worker_count; i++)
        all_threads += threads[i];
    uint64_t slack = bytes / MAX(worker_count, 1) / WORKER_SLACK_DIVISOR;
    json_t *shares = json_array(), *slack_json = json_integer((json_int_t)slack);
    for (uint64_t i = 0, begin = 0; i < worker_count; i++) {
        threads_so_far += threads[i];
        uint64_t end = place_cut(&positions, part_of(bytes, threads_so_far, all_threads), slack,
                                 WORKER_CUT_BYTES_MIN);
        end = MAX(end, begin);
        json_t *own = share_between(&positions, begin, end), *partition;
        size_t index;
        json_array_foreach (own, index, partition)
            json_object_set(partition, "slack", slack_json);
        json_array_append_new(shares, own);
        begin = end;
    }
    free(positions.starts);
    json_decref(slack_json);
    return shares;
}

/* Appends `count` shares. It cuts no file that is smaller than `size_min`. */
static void divide(const json_t *share, size_t count, uint64_t size_min, json_t *out) {
    struct positions positions = positions_of(share);
    uint64_t bytes = positions.starts[positions.count];
    for (uint64_t i = 1, begin = 0; i <= count; i++) {
        uint64_t end = place_cut(&positions, part_of(bytes, i, count),
                                 bytes / count / THREAD_SLACK_DIVISOR, size_min);
        end = MAX(end, begin);
        json_array_append_new(out, share_between(&positions, begin, end));
        begin = end;
    }
    free(positions.starts);
}

json_t *plan_pieces(const json_t *share, size_t threads, size_t refinement) {
    json_t *by_thread = json_array(), *pieces = json_array();
    divide(share, threads, THREAD_CUT_BYTES_MIN, by_thread);
    for (size_t i = 0; i < threads; i++)
        divide(json_array_get(by_thread, i), refinement, UINT64_MAX, pieces);
    json_decref(by_thread);
    return pieces;
}

uint64_t plan_bytes(const json_t *share) {
    struct positions positions = positions_of(share);
    uint64_t bytes = positions.starts[positions.count];
    free(positions.starts);
    return bytes;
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

json_t *plan_stretch(const json_t *share, double from, double to) {
    double bytes = (double)plan_bytes(share), before = 0;
    json_t *stretch = json_array();
    for (size_t i = 0; i < json_array_size(share); i++) {
        struct partition partition = partition_from_json(json_array_get(share, i));
        uint64_t begin = cut_within(&partition, from * bytes - before);
        uint64_t end = cut_within(&partition, to * bytes - before);
        before += (double)(partition.end - partition.begin);
        if (begin < end)
            json_array_append_new(stretch, narrowed(json_array_get(share, i), begin, end));
    }
    return stretch;
}

/* In the text, true stands for the table of the partition before. */
static void write_share(const json_t *share, struct buffer *out) {
    const json_t *last_table = NULL;
    buffer_printf(out, "[");
    for (size_t i = 0; i < json_array_size(share); i++) {
        json_t *file = json_object_get(json_array_get(share, i), "file");
        json_t *table = json_incref(json_object_get(file, "table"));
        if (table != NULL && table == last_table)
            json_object_set_new(file, "table", json_true());
        buffer_printf(out, "%s", i > 0 ? "," : "");
        json_write(out, json_array_get(share, i));
        if (table != NULL)
            json_object_set_new(file, "table", table);
        last_table = table;
    }
    buffer_printf(out, "]");
}

void plan_write(const json_t *plan, struct buffer *out) {
    buffer_printf(out, "[");
    for (size_t source = 0; source < json_array_size(plan); source++) {
        buffer_printf(out, "%s", source > 0 ? "," : "");
        write_share(json_array_get(plan, source), out);
    }
    buffer_printf(out, "]");
}

json_t *plan_read(struct bytes text, struct error *error) {
    json_t *plan = json_from_bytes(text, error), *table = NULL, *share, *partition;
    size_t source, index;
    json_array_foreach (plan, source, share) {
        json_array_foreach (share, index, partition) {
            json_t *file = json_object_get(partition, "file");
            if (json_is_true(json_object_get(file, "table")))
                json_object_set(file, "table", table);
            table = json_object_get(file, "table");
        }
    }
    return plan;
}
