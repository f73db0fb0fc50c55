/* The simulated steps that take a dataset from its listing to its bin edges. */
#include "tests/simulator/steps.h"

#include <math.h>
#include <sys/param.h>

static const struct source *source_of(const struct step_run *run) {
    return &run->world->steps->source;
}

uint64_t spec_classes(const json_t *spec) {
    return hash_bytes(bytes_of_text(json_get_text(spec, "positive")));
}

uint64_t spec_bins(const json_t *spec) {
    return (uint64_t)spec_parameter(spec, "max_bin");
}

uint64_t spec_parameters(const json_t *spec) {
    return fold(fold(spec_classes(spec), spec_bins(spec)),
                (uint64_t)spec_parameter(spec, "max_depth"));
}

/* These read and change nothing that the simulation tracks. */
#define STEP_WITHOUT_ROWS(name)                                                                    \
    bool simulate_##name(struct step_run *run) {                                                   \
        (void)run;                                                                                 \
        return true;                                                                               \
    }
STEP_WITHOUT_ROWS(reach)
STEP_WITHOUT_ROWS(spare_sources)
STEP_WITHOUT_ROWS(prepare)

/* A plan's stretches count the rows of the files, before any is filtered out. */
static uint64_t stored_rows(const struct source *source, size_t set) {
    return source->rows[set] + (set == 0 ? source->filtered_rows : 0);
}

static void send_plan(struct step_run *run, size_t worker, uint64_t threads_before,
                      uint64_t threads, uint64_t all_threads) {
    const struct source *source = source_of(run);
    struct token *plan =
        token_new(run->world, TOKEN_PLAN, plan_size(source->files * threads / all_threads + 1));
    uint64_t rows = 0;
    for (size_t set = 0; set < spec_set_count(run->spec); set++) {
        uint64_t stored = stored_rows(source, set);
        struct stretch stretch = {set, stored * threads_before / all_threads,
                                  stored * (threads_before + threads) / all_threads};
        array_push(&plan->stretches, stretch);
        rows += stretch.end - stretch.first;
    }
    if (rows > 0)
        send_note(
            run,
            (struct note){NOTE_PLAN, .plan = {worker, rows * BYTES_PER_ROW, MIN(threads, rows)}},
            plan);
}

bool simulate_list(struct step_run *run) {
    const struct list_arguments *arguments = ARGUMENTS_OF(LIST, run);
    uint64_t all_threads = 0, threads_before = 0, rows = 0;
    for (size_t i = 0; i < arguments->workers.count; i++)
        all_threads += arguments->workers.items[i].threads;
    for (size_t i = 0; i < arguments->workers.count; i++) {
        send_plan(run, i, threads_before, arguments->workers.items[i].threads, all_threads);
        threads_before += arguments->workers.items[i].threads;
    }
    for (size_t set = 0; set < spec_set_count(run->spec); set++)
        rows += stored_rows(source_of(run), set);
    return give_report(
        run, STEP_REPORT(LIST, source_of(run)->files, rows * BYTES_PER_ROW, "files", "stamp"));
}

struct stretch share_rows(const struct step_run *run, const struct share_order *share, size_t set) {
    const struct token *plan = required_input(run, share->plan, TOKEN_PLAN);
    REQUIRE(run, set < plan->stretches.count && share->pieces > 0,
            "the share does not fit its plan");
    struct stretch all = plan->stretches.items[set];
    uint64_t filtered = set == 0 ? source_of(run)->filtered_rows : 0;
    uint64_t first = all.first + (uint64_t)llround((double)(all.end - all.first) * share->from);
    uint64_t end = all.first + (uint64_t)llround((double)(all.end - all.first) * share->to);
    return (struct stretch){set, first - MIN(first, filtered), end - MIN(end, filtered)};
}

bool simulate_folds(struct step_run *run) {
    const struct folds_arguments *arguments = ARGUMENTS_OF(FOLDS, run);
    struct tally sum = {0};
    for (size_t i = 0; i < arguments->plans.count; i++)
        for (size_t set = 0; set < spec_set_count(run->spec); set++) {
            struct share_order whole = {arguments->plans.items[i], .to = 1, .pieces = 1};
            tally_add(&sum, tally_of(run->spec, share_rows(run, &whole, set)));
        }
    require_all_rows(run, sum);
    return true;
}

static struct token *summarise(struct step_run *run, const struct share_order *share,
                               struct step_input types) {
    struct token *summary = give_result(run, TOKEN_SUMMARY, summary_size(source_of(run)));
    summary->lacks_types =
        source_of(run)->needs_types && optional_input(run, types, TOKEN_TYPES) == NULL;
    for (size_t set = 0; set < spec_set_count(run->spec); set++)
        tally_add(&summary->tally, tally_of(run->spec, share_rows(run, share, set)));
    uint64_t bytes = (summary->tally.rows + summary->tally.valid_rows) * BYTES_PER_ROW;
    send_note(run, (struct note){NOTE_PROGRESS, .progress = {bytes}}, NULL);
    return summary;
}

static bool deliver_spool(struct step_run *run, uint64_t number, struct spool spool) {
    struct id_map *spools = &scratch_of(run->node, run->owner)->spools;
    struct token *summary = give_result(run, TOKEN_SUMMARY, summary_size(source_of(run)));
    struct row_count counts[SETS_MAX];
    REQUIRE(run, id_map_get(spools, number) == NULL, "a spool's number is used twice");
    summary->lacks_types = spool.lacks_types;
    for (size_t set = 0; set < spec_set_count(run->spec); set++) {
        tally_add(&summary->tally, tally_of(run->spec, spool.sets[set]));
        counts[set].rows = spool.sets[set].end - spool.sets[set].first;
    }
    spool.run = run->id;
    id_map_put(spools, number, xmemdup(&spool, sizeof(spool)));
    return give_report(run, STEP_REPORT(LOAD, {counts, spec_set_count(run->spec)},
                                        summary->tally.rows * BYTES_PER_ROW, run->id));
}

bool simulate_load(struct step_run *run) {
    const struct load_arguments *arguments = ARGUMENTS_OF(LOAD, run);
    free(id_map_take(&scratch_of(run->node, run->owner)->spools, arguments->earlier_number));
    if (!run->has_begun) {
        run->has_begun = true;
        return false;
    }
    struct spool spool = {.lacks_types =
                              summarise(run, &arguments->share, arguments->types)->lacks_types,
                          .has_fold_keys = json_object_get(run->spec, "fold-key") != NULL};
    for (size_t set = 0; set < spec_set_count(run->spec); set++)
        spool.sets[set] = share_rows(run, &arguments->share, set);
    return deliver_spool(run, arguments->number, spool);
}

bool simulate_copy(struct step_run *run) {
    const struct copy_arguments *arguments = ARGUMENTS_OF(COPY, run);
    const struct spool *lent =
        scratch_find_lent(node_at(run->world, bytes_of_text(arguments->address)), arguments->run);
    if (lent != NULL)
        return deliver_spool(run, arguments->number, *lent);
    error_set(&run->error, ERROR_WORKER_LOST, "the spool is no longer lent");
    return true;
}

bool simulate_inspect(struct step_run *run) {
    summarise(run, &ARGUMENTS_OF(INSPECT, run)->share, ARGUMENTS_OF(INSPECT, run)->types);
    return true;
}

static struct token merged(const struct step_run *run, const struct step_input *inputs,
                           size_t count, enum token_kind kind) {
    struct token sum = {0};
    for (size_t i = 0; i < count; i++) {
        const struct token *part = required_input(run, inputs[i], kind);
        tally_add(&sum.tally, part->tally);
        sum.lacks_types |= part->lacks_types;
        sum.size = part->size;
    }
    if (kind == TOKEN_SAMPLE)
        sum.size = sample_size(source_of(run), sum.tally.rows + sum.tally.valid_rows);
    return sum;
}

static struct token merged_results(const struct step_run *run, enum token_kind kind) {
    const struct merge_arguments *arguments = run->call.record;
    if (kind != TOKEN_SUMMARY)
        required_input(run, arguments->schema, TOKEN_SCHEMA);
    return merged(run, arguments->results.items, arguments->results.count, kind);
}

static bool merge(struct step_run *run, enum token_kind kind) {
    struct token sum = merged_results(run, kind), *result = give_result(run, kind, sum.size);
    result->tally = sum.tally;
    result->lacks_types = sum.lacks_types;
    return true;
}

bool simulate_merge_summaries(struct step_run *run) {
    return merge(run, TOKEN_SUMMARY);
}

bool simulate_merge_weights(struct step_run *run) {
    return merge(run, TOKEN_WEIGHTS);
}

bool simulate_merge_samples(struct step_run *run) {
    return merge(run, TOKEN_SAMPLE);
}

/* Returns false, having attached the types, if the text has to be read again. */
static bool agree_on_types(struct step_run *run, const struct step_input *summaries, size_t count,
                           bool has_types) {
    struct token sum = merged(run, summaries, count, TOKEN_SUMMARY);
    require_all_rows(run, sum.tally);
    REQUIRE(run, !sum.lacks_types || !has_types, "a share was not read again with the types");
    if (sum.lacks_types)
        send_note(run, (struct note){NOTE_PRODUCT},
                  token_new(run->world, TOKEN_TYPES, schema_size(source_of(run))));
    return !sum.lacks_types;
}

/* The memory that loads have must be free before anything is binned. */
static void require_barrier(const struct step_run *run) {
    id_map_each (other, &run->world->graph->runs, struct run)
        REQUIRE(run,
                other->task == NULL || other->id > run->id ||
                    other->queue->owner->id != run->owner ||
                    strcmp(other->queue->function, step_name(STEP_LOAD)) != 0,
                "the barrier was passed before a load had ended");
}

bool simulate_schema(struct step_run *run) {
    const struct schema_arguments *arguments = ARGUMENTS_OF(SCHEMA, run);
    const struct source *source = source_of(run);
    require_barrier(run);
    if (!agree_on_types(run, arguments->summaries.items, arguments->summaries.count,
                        arguments->has_types))
        return true;
    give_result(run, TOKEN_SCHEMA, schema_size(source))->made_for = spec_parameters(run->spec);
    json_t *binning = json_pack("{sI}", "max_bin", (json_int_t)spec_bins(run->spec));
    const char *classes = json_get_text(run->spec, "positive");
    struct memory_needs needs = {.fixed = 100 * MIB,
                                 .train_row = 16,
                                 .valid_row = 8,
                                 .matrix_row = (double)source->columns,
                                 .bin = 16,
                                 .histogram_bin = 16,
                                 .bins = 256 * (double)source->columns,
                                 .histograms = 64};
    give_report(
        run,
        STEP_REPORT(
            SCHEMA, .kept_share = 1, .features = source->columns, .objective = "binary:logistic",
            .binning = binning, .classes = classes ? classes : "",
            .weighs_rows = source->has_weights, .needs = needs,
            .work = {.trees = 1, .levels = 6, .nodes = 63, .row_cells = (double)source->columns}));
    json_decref(binning);
    return true;
}

bool simulate_merge_inspections(struct step_run *run) {
    const struct inspection_arguments *arguments = ARGUMENTS_OF(MERGE_INSPECTIONS, run);
    if (!agree_on_types(run, arguments->summaries.items, arguments->summaries.count,
                        arguments->has_types))
        return true;
    json_t *details = json_pack("{sI}", "rows", (json_int_t)source_of(run)->rows[0]);
    give_report(run, STEP_REPORT(MERGE_INSPECTIONS, .details = details));
    json_decref(details);
    return true;
}

bool simulate_weigh(struct step_run *run) {
    give_result(run, TOKEN_WEIGHTS, KIB)->tally =
        scratch_tally(run, ARGUMENTS_OF(WEIGH, run), NULL);
    return true;
}

bool simulate_scales(struct step_run *run) {
    require_all_rows(run, merged_results(run, TOKEN_WEIGHTS).tally);
    give_result(run, TOKEN_SCALES, KIB);
    return true;
}

bool simulate_sample(struct step_run *run) {
    const struct sample_arguments *arguments = ARGUMENTS_OF(SAMPLE, run);
    struct tally tally = scratch_tally(run, &arguments->rows, NULL);
    if (!arguments->only_counts && source_of(run)->has_weights)
        required_input(run, arguments->scales, TOKEN_SCALES);
    if (!arguments->only_counts)
        give_result(run, TOKEN_SAMPLE, sample_size(source_of(run), tally.rows + tally.valid_rows))
            ->tally = tally;
    return give_report(run, STEP_REPORT(SAMPLE, tally.rows, tally.valid_rows,
                                        .scratch_free_bytes = (uint64_t)1 << 40));
}

bool simulate_cuts(struct step_run *run) {
    require_all_rows(run, merged_results(run, TOKEN_SAMPLE).tally);
    if (strcmp(json_get_text(run->spec, "cuts"), "exact") == 0)
        return true;
    struct token *cuts = token_new(run->world, TOKEN_CUTS, cuts_size(source_of(run)));
    cuts->made_for = spec_bins(run->spec);
    send_note(run, (struct note){NOTE_PRODUCT}, cuts);
    return give_report(run, STEP_REPORT(CUTS, 256 * source_of(run)->columns));
}
