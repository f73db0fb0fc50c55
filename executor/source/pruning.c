#include "executor/source/pruning.h"

#include "executor/parallel.h"
#include "executor/source/hive.h"
#include "executor/table/filter.h"

/* Each file costs a request or two before any is loaded. With more, the shuffle is cheaper. */
enum { FILES_MAX = 2000, THREADS = 16 };

struct pruning {
    const json_t *spec;
    const struct store_listing *listing;
    bool *is_filtered_out;
};

/* Folders have been pruned by the listing. */
static bool tests_columns_in_files(const json_t *spec, const struct store_entry *entry) {
    struct filter filter;
    struct hive hive = hive_parse(entry);
    bool tests = false;
    if (filter_init(&filter, spec, &(struct error){0}))
        array_each (condition, &filter.where.all)
            tests |= hive_find(&hive, condition->column) == NULL;
    filter_free(&filter);
    hive_free(&hive);
    return tests;
}

/* Fails, so that no more are opened, at a file of a format that has no statistics. */
static bool look_at(void *context, size_t index, struct error *error) {
    const struct pruning *pruning = context;
    const struct store_entry *entry = &pruning->listing->entries.items[index];
    return entry->whole_only || entry->size == 0 || entry->table != NULL ||
           file_is_filtered_out(entry, pruning->spec, &pruning->is_filtered_out[index], error);
}

bool *listing_find_filtered_out(const json_t *spec, const struct store_listing *listing) {
    size_t count = listing->entries.count;
    if (count < 2 || count > FILES_MAX || !tests_columns_in_files(spec, listing->entries.items))
        return NULL;
    struct pruning pruning = {spec, listing, xcalloc(count, sizeof(bool))};
    parallel_for(count, THREADS, look_at, &pruning, &(struct error){0});
    return pruning.is_filtered_out;
}
