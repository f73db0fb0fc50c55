#include "common/hash.h"
#include "executor/source/plan.h"

#include <cmocka.h>

#define MIB (1U << 20)

struct layout {
    uint64_t worker_bytes[8];
    size_t partitions;
};

/* A share for each thread of each worker. */
static json_t *plan_shares(const struct store_listing *listing, const uint32_t *threads,
                           size_t worker_count) {
    json_t *files = plan_whole_files(listing), *shares = json_array();
    json_t *by_worker = plan_deal(files, threads, worker_count);
    for (size_t worker = 0; worker < worker_count; worker++) {
        json_t *pieces = plan_pieces(json_array_get(by_worker, worker), threads[worker], 1);
        json_array_extend(shares, pieces);
        json_decref(pieces);
    }
    json_decref(by_worker);
    json_decref(files);
    return shares;
}

/* Also checks that the shares cover every byte once, in order. */
static struct layout plan(const uint64_t *sizes, size_t file_count, const uint32_t *threads,
                          size_t worker_count) {
    struct store_listing listing = {0};
    for (size_t i = 0; i < file_count; i++)
        array_push(&listing.entries,
                   (struct store_entry){xasprintf("/data/%04zu", i), xstrdup(""), sizes[i]});
    json_t *shares = plan_shares(&listing, threads, worker_count);
    struct layout layout = {0};
    size_t file = 0, share = 0;
    uint64_t offset = 0;
    for (size_t worker = 0; worker < worker_count; worker++) {
        for (size_t thread = 0; thread < threads[worker]; thread++) {
            const json_t *partitions = json_array_get(shares, share++);
            for (size_t i = 0; i < json_array_size(partitions); i++) {
                struct partition partition = partition_from_json(json_array_get(partitions, i));
                for (; file + 1 < file_count && offset == sizes[file]; offset = 0)
                    file++;
                assert_string_equal(partition.entry.path, listing.entries.items[file].path);
                assert_int_equal(partition.begin, offset);
                assert_true(partition.begin < partition.end && partition.end <= sizes[file]);
                offset = partition.end;
                layout.worker_bytes[worker] += partition.end - partition.begin;
                layout.partitions++;
            }
        }
    }
    assert_int_equal(share, json_array_size(shares));
    for (; file < file_count; file++, offset = 0)
        assert_int_equal(offset, sizes[file]);
    json_decref(shares);
    store_listing_free(&listing);
    return layout;
}

static void even_files_are_not_cut(void **state) {
    (void)state;
    uint64_t sizes[16];
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = 60 * MIB + i * 1000;
    for (size_t workers = 1; workers <= 4; workers++)
        assert_int_equal(plan(sizes, 16, (uint32_t[]){2, 2, 2, 2}, workers).partitions, 16);
}

static void one_file_feeds_workers_by_their_threads(void **state) {
    (void)state;
    struct layout layout = plan((uint64_t[]){400 * MIB}, 1, (uint32_t[]){3, 1}, 2);
    assert_int_equal(layout.worker_bytes[0], 300 * MIB);
    assert_int_equal(layout.worker_bytes[1], 100 * MIB);
    assert_int_equal(layout.partitions, 4);
}

static void any_listing_is_covered_and_even(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        uint64_t random = seed, sizes[40], bytes = 0;
        uint32_t threads[8], all_threads = 0;
        size_t files = 1 + random_below(&random, 40), workers = 1 + random_below(&random, 8);
        for (size_t i = 0; i < files; i++)
            bytes += sizes[i] = random_below(&random, (uint64_t)1 << random_below(&random, 36));
        for (size_t i = 0; i < workers; i++)
            all_threads += threads[i] = 1 + random_below(&random, 4);
        struct layout layout = plan(sizes, files, threads, workers);
        for (size_t i = 0; i < workers; i++) {
            uint64_t due = bytes * threads[i] / all_threads;
            if (layout.worker_bytes[i] > due + bytes / workers / 4 + 65536)
                fail_msg("seed %d overloads worker %zu", (int)seed, i);
        }
    }
}

static void pieces_of_a_share_cover_it_once(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 500; seed++) {
        uint64_t random = seed, bytes = 0, covered = 0;
        struct store_listing listing = {0};
        for (size_t i = 0, files = 1 + random_below(&random, 6); i < files; i++) {
            uint64_t size = 1 + random_below(&random, (uint64_t)1 << random_below(&random, 40));
            array_push(&listing.entries,
                       (struct store_entry){xasprintf("%zu", i), xstrdup(""), size});
            bytes += size;
        }
        json_t *shares = plan_shares(&listing, (uint32_t[]){1}, 1);
        double a = random_unit(&random), cuts[] = {0, a / 3, a, (a + 1) / 2, 1};
        for (size_t piece = 0, file = 0, offset = 0; piece < 4; piece++) {
            json_t *partitions =
                plan_stretch(json_array_get(shares, 0), cuts[piece], cuts[piece + 1]);
            for (size_t i = 0; i < json_array_size(partitions); i++) {
                struct partition partition = partition_from_json(json_array_get(partitions, i));
                assert_int_equal(strtoul(partition.entry.path, NULL, 10), file);
                assert_int_equal(partition.begin, offset);
                covered += partition.end - partition.begin;
                offset = partition.end % partition.entry.size;
                file += offset == 0;
            }
            json_decref(partitions);
        }
        assert_int_equal(covered, bytes);
        json_decref(shares);
        store_listing_free(&listing);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(even_files_are_not_cut),
        cmocka_unit_test(one_file_feeds_workers_by_their_threads),
        cmocka_unit_test(any_listing_is_covered_and_even),
        cmocka_unit_test(pieces_of_a_share_cover_it_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
