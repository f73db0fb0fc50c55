/* What a job's steps leave on a simulated worker: spools, parcels and cached matrices. */
#include "tests/simulator/steps.h"

#include <sys/param.h>

struct scratch_folder *scratch_of(struct node *node, uint64_t owner) {
    struct scratch_folder *folder = id_map_get(&node->folders, owner);
    if (folder == NULL) {
        folder = NEW(struct scratch_folder);
        id_map_put(&node->folders, owner, folder);
    }
    return folder;
}

void scratch_withdraw_parcels(struct scratch_folder *folder) {
    id_map_each (parcels, &folder->parcels, struct parcels) {
        array_free(&parcels->rows);
        free(parcels);
    }
    id_map_free(&folder->parcels);
}

static void folder_free(struct scratch_folder *folder) {
    scratch_withdraw_parcels(folder);
    id_map_each (spool, &folder->spools, struct spool)
        free(spool);
    id_map_free(&folder->spools);
    free(folder);
}

void scratch_drop(struct node *node, const struct msg_drop *drop) {
    struct scratch_folder *folder = id_map_get(&node->folders, drop->owner);
    if (folder != NULL && drop->only_ranks)
        folder->matrices = 0;
    else if (folder != NULL)
        folder_free(id_map_take(&node->folders, drop->owner));
}

void scratch_drop_all(struct node *node) {
    id_map_each (folder, &node->folders, struct scratch_folder)
        folder_free(folder);
    id_map_free(&node->folders);
}

const struct spool *scratch_find_lent(const struct node *node, uint64_t run) {
    const struct spool *lent = NULL;
    id_map_each (folder, &node->folders, struct scratch_folder)
        id_map_each (spool, &folder->spools, struct spool)
            lent = spool->run == run && node->alive ? spool : lent;
    return lent;
}

static struct stretch spooled_rows(const struct step_run *run, const struct spooled_share *share,
                                   uint64_t set) {
    const struct spool *spool =
        id_map_get(&scratch_of(run->node, run->owner)->spools, share->number);
    REQUIRE(run, spool != NULL, "a share is not in this worker's spools");
    REQUIRE(run, !spool->lacks_types, "a spool was not read again with the types");
    REQUIRE(run, spool->has_fold_keys || json_object_get(run->spec, "fold-by") == NULL,
            "a spool lacks the keys of --fold-by");
    /* Samples and folds go by these numbers, and must not depend on the workers. */
    REQUIRE(run,
            share->rows_before.count == spec_set_count(run->spec) &&
                share->rows_before.items[set].rows == spool->sets[set].first,
            "a share's rows are numbered wrongly");
    return spool->sets[set];
}

void scratch_find_rows(const struct step_run *run, const struct worker_rows *rows, uint64_t set,
                       uint64_t first, uint64_t end, stretch_list *out) {
    const struct token *schema = required_input(run, rows->schema, TOKEN_SCHEMA);
    REQUIRE(run, schema->made_for == spec_parameters(run->spec), "the schema is another run's");
    uint64_t passed = 0;
    for (size_t i = 0; i < rows->shares.count; i++) {
        struct stretch all = spooled_rows(run, &rows->shares.items[i], set);
        uint64_t count = all.end - all.first;
        array_push(out, (struct stretch){set, all.first + MIN(count, first - MIN(first, passed)),
                                         all.first + MIN(count, end - MIN(end, passed))});
        passed += count;
    }
    REQUIRE(run, end == UINT64_MAX || end <= passed, "it is to use more rows than it has");
}

struct tally scratch_tally(const struct step_run *run, const struct worker_rows *rows,
                           const struct row_count *kept) {
    stretch_list found = {0};
    struct tally sum = {0};
    for (size_t set = 0; set < spec_set_count(run->spec); set++)
        scratch_find_rows(run, rows, set, 0, kept ? kept[set].rows : UINT64_MAX, &found);
    array_each (stretch, &found)
        tally_add(&sum, tally_of(run->spec, *stretch));
    array_free(&found);
    return sum;
}
