/* From BINNED to PLACED. Rows move to even out the workers, or so that each query is whole on one.
 * Either way each sender packs its rows in one pass, and each destination then fetches its parcels
 * straight from them. It has ended before the gang starts. */
#include "scheduler/data/balance.h"
#include "scheduler/data/stages.h"

#include <sys/param.h>

typedef ARRAY(struct step_input) input_list;

struct shuffle {
    size_t query_destinations; /* 0 if it is for balance */
    size_t worker_count;
    input_list *senders; /* by destination, for balance */
};

void shuffle_free(struct shuffle *shuffle) {
    if (shuffle == NULL)
        return;
    for (size_t i = 0; i < shuffle->worker_count; i++)
        array_free(&shuffle->senders[i]);
    free(shuffle->senders);
    free(shuffle);
}

static void end_shuffle(struct job *job, struct dataset *dataset) {
    merge_clear(job, &dataset->work.results);
    shuffle_free(dataset->work.shuffle);
    dataset->work.shuffle = NULL;
    dataset_move_on(dataset, DATASET_PLACED);
    const char *broken = dataset_broken_invariant(dataset);
    if (broken == NULL)
        return;
    struct error error;
    error_set(&error, ERROR_FAILED, "the dataset is unsound: %s", broken);
    dataset_fall_back(job, dataset, DATASET_SCHEMA);
    job_fail(job, &error);
}

static void take_unpacked(struct job *job, struct step_result *result) {
    (void)job;
    struct worker_plan *plan = result->context;
    plan->rows += REPORT_OF(UNPACK, result)->rows;
    plan->valid_rows += REPORT_OF(UNPACK, result)->valid_rows;
}

static void add_unpack(struct job *job, struct dataset *dataset, size_t destination,
                       const struct step_input *senders, size_t count) {
    static const struct step_hooks hooks = {take_unpacked};
    struct worker_plan *plan = &dataset->workers.items[destination];
    plan->moved = dataset_add_worker_step(
        job, dataset, plan,
        (struct job_step){STEP_CALL(UNPACK, {dataset->work.schema}, {senders, count}, destination),
                          .hooks = &hooks, .lifetime = LIFETIME_RESULT_KEPT});
}

static task_id add_pack(struct job *job, struct dataset *dataset, size_t sender,
                        const transfer_list *transfers, const struct step_hooks *hooks) {
    struct worker_plan *plan = &dataset->workers.items[sender];
    return dataset_add_worker_step(
        job, dataset, plan,
        (struct job_step){STEP_CALL(PACK, dataset_rows_of(dataset, plan), sender,
                                    job_worker_at(job, sender)->address,
                                    {transfers->items, transfers->count},
                                    dataset->work.shuffle->query_destinations),
                          .hooks = hooks});
}

/* Queries */

static dataset_stage pack_queries;

/* A worker with nothing to train on stays out of the gang, so it must have no validation rows. That
 * happens with a handful of queries, which are then spread over fewer workers. */
static void check_queries(struct job *job, struct dataset *dataset) {
    size_t training = 0;
    bool has_strays = false;
    array_each (plan, &dataset->workers) {
        training += plan->rows > 0;
        has_strays |= plan->rows == 0 && plan->valid_rows > 0;
    }
    if (has_strays && training > 0) {
        dataset->work.shuffle->query_destinations = training;
        pack_queries(job, dataset);
    } else {
        end_shuffle(job, dataset);
    }
}

static void unpack_queries(struct job *job, struct dataset *dataset) {
    const struct merge *senders = &dataset->work.results;
    if (!dataset_reduce(job, dataset, STEP_MERGE_SENDERS, unpack_queries))
        return;
    for (size_t i = 0; i < dataset->work.shuffle->query_destinations; i++)
        add_unpack(job, dataset, i, senders->inputs.items, senders->inputs.count);
    dataset->work.next = check_queries;
}

static void pack_queries(struct job *job, struct dataset *dataset) {
    merge_clear(job, &dataset->work.results);
    for (size_t i = 0; i < dataset->workers.count; i++) {
        struct worker_plan *plan = &dataset->workers.items[i];
        job_release_task(job, &plan->moved);
        plan->rows = plan->valid_rows = 0;
        if (plan->shares.count > 0)
            merge_add(&dataset->work.results, add_pack(job, dataset, i, &(transfer_list){0}, NULL),
                      plan->worker);
    }
    dataset->work.next = unpack_queries;
}

/* Balance */

static void take_packed(struct job *job, struct step_result *result) {
    (void)job;
    struct worker_plan *plan = result->context;
    plan->rows -= REPORT_OF(PACK, result)->rows;
    plan->valid_rows -= REPORT_OF(PACK, result)->valid_rows;
}

/* Returns how many rows move. */
static uint64_t plan_transfers(const struct job *job, struct dataset *dataset,
                               transfer_list *transfers) {
    size_t count = dataset->workers.count;
    struct worker_plan *plans = dataset->workers.items;
    struct worker_load *loads = xcalloc(count, sizeof(*loads));
    for (size_t i = 0; i < count; i++)
        loads[i] = (struct worker_load){
            job_worker_at(job, i)->threads, plans[i].spooled.items[0].rows, .may_keep = true,
            .left_out = 1 - json_get_number(dataset->work.terms.spec, "sample-negatives", 1)};
    /* A worker with nothing to train on stays out of the gang, so its other rows have to leave. */
    bool all_train = balance_is_worthwhile(loads, count);
    for (size_t i = 0; i < count; i++)
        loads[i].may_keep = all_train || plans[i].rows > 0;
    uint64_t moving = 0;
    for (size_t set = 0; set < plans->spooled.count; set++) {
        for (size_t i = 0; i < count; i++) {
            loads[i].rows = plans[i].spooled.items[set].rows;
            loads[i].left_out = set == 0 ? loads[i].left_out : 0;
        }
        if (set == 0)
            balance_targets(loads, count);
        else
            balance_validation_targets(loads, count);
        balance_transfers(loads, count, set, transfers);
        for (size_t i = 0; i < count; i++) {
            plans[i].kept.items[set].rows = MIN(loads[i].rows, loads[i].target);
            moving += loads[i].rows - plans[i].kept.items[set].rows;
        }
    }
    free(loads);
    return moving;
}

static void balance(struct job *job, struct dataset *dataset) {
    static const struct step_hooks pack_hooks = {take_packed};
    struct shuffle *shuffle = dataset->work.shuffle;
    transfer_list *transfers = xcalloc(shuffle->worker_count, sizeof(*transfers));
    uint64_t moving = plan_transfers(job, dataset, transfers);
    if (moving > 0)
        job_say(job, "moving %s row%s to even out the workers", format_count(moving).text,
                plural(moving));
    for (size_t from = 0; from < shuffle->worker_count; from++) {
        task_id pack =
            transfers[from].count ? add_pack(job, dataset, from, &transfers[from], &pack_hooks) : 0;
        array_each (transfer, &transfers[from]) {
            input_list *senders = &shuffle->senders[transfer->destination];
            /* All sets travel in one parcel. */
            if (senders->count == 0 || senders->items[senders->count - 1].task != pack)
                array_push(senders, (struct step_input){pack});
        }
        array_free(&transfers[from]);
    }
    free(transfers);
    for (size_t to = 0; to < shuffle->worker_count; to++)
        if (shuffle->senders[to].count > 0)
            add_unpack(job, dataset, to, shuffle->senders[to].items, shuffle->senders[to].count);
    dataset->work.next = end_shuffle;
}

void stage_shuffle(struct job *job, struct dataset *dataset) {
    size_t count = dataset->workers.count;
    bool is_ranking = json_get_text(dataset->work.terms.spec, "group") != NULL;
    dataset->work.shuffle = NEW(struct shuffle);
    *dataset->work.shuffle =
        (struct shuffle){is_ranking ? count : 0, count, xcalloc(count, sizeof(input_list))};
    array_each (plan, &dataset->workers) {
        plan->kept.count = 0;
        while (plan->kept.count < plan->spooled.count)
            array_push(&plan->kept, (struct row_count){0});
    }
    if (is_ranking)
        job_phase(job, "group");
    if (is_ranking)
        pack_queries(job, dataset);
    else
        balance(job, dataset);
}
