/* Simulated training. The ranks meet, and go on only while all are there. A model is a count of
 * rounds and a hash of its parameters, and deeper trees score better. */
#include "tests/simulator/steps.h"

#include <sys/param.h>

enum { ROUNDS_PER_CHECKPOINT = 4 };

struct sim_gang {
    uint64_t arrived;
    struct tally tally;
    int64_t rounds;
    bool is_built, has_ended, is_broken;
};

/* Ranks are sent one after another, so their runs have consecutive ids. */
static struct sim_gang *gang_of(const struct step_run *run) {
    struct id_map *gangs = &run->world->steps->gangs;
    struct sim_gang *gang = id_map_get(gangs, run->id - run->rank);
    if (gang == NULL) {
        gang = NEW(struct sim_gang);
        id_map_put(gangs, run->id - run->rank, gang);
    }
    return gang;
}

void rank_leave(const struct step_run *run) {
    struct sim_gang *gang = gang_of(run);
    gang->is_broken = !gang->has_ended;
}

/* The boosters of folds are no model of all rows, so they must not be taken for one. */
static uint64_t model_parameters(const struct step_run *run) {
    return spec_parameters(run->spec) + ARGUMENTS_OF(RANK, run)->only_folds;
}

bool simulate_load_checkpoint(struct step_run *run) {
    const struct token *kept =
        optional_input(run, ARGUMENTS_OF(LOAD_CHECKPOINT, run)->kept, TOKEN_MODEL);
    run->result = kept;
    return true;
}

bool simulate_publish(struct step_run *run) {
    const struct token *model = required_input(run, ARGUMENTS_OF(PUBLISH, run)->model, TOKEN_MODEL);
    REQUIRE(run, model->rounds == json_get_int(run->spec, "rounds", 0), "the model is unfinished");
    return true;
}

static struct tally build_matrices(const struct step_run *run) {
    const struct rank_arguments *arguments = ARGUMENTS_OF(RANK, run);
    const struct token *moved = optional_input(run, arguments->moved, TOKEN_MOVED),
                       *cuts = optional_input(run, arguments->cuts, TOKEN_CUTS);
    bool is_exact = strcmp(json_get_text(run->spec, "cuts"), "exact") == 0;
    REQUIRE(run, is_exact || (cuts != NULL && cuts->made_for == spec_bins(run->spec)),
            "the bin edges are not for these parameters");
    REQUIRE(run, moved == NULL || moved->made_for == spec_classes(run->spec),
            "the moved rows have other classes");
    REQUIRE(run, arguments->kept.count == spec_set_count(run->spec), "a set is missing");
    struct tally tally = scratch_tally(run, &arguments->rows, arguments->kept.items);
    REQUIRE(run, json_object_get(run->spec, "group") == NULL || tally.rows == 0,
            "it keeps rows of queries that may not be whole");
    if (moved != NULL)
        tally_add(&tally, moved->tally);
    REQUIRE(run, tally.rows > 0, "a rank has no rows");

    struct scratch_folder *folder = scratch_of(run->node, run->owner);
    REQUIRE(run,
            arguments->matrices == 0 || arguments->matrices != folder->matrices ||
                (tallies_equal(tally, folder->matrix_rows) && folder->bins == spec_bins(run->spec)),
            "its cached matrices are stale");
    folder->matrices = arguments->matrices;
    folder->matrix_rows = tally;
    folder->bins = spec_bins(run->spec);
    scratch_withdraw_parcels(folder);
    return tally;
}

static void arrive(struct step_run *run, struct sim_gang *gang) {
    const struct token *checkpoint =
        optional_input(run, ARGUMENTS_OF(RANK, run)->checkpoint, TOKEN_MODEL);
    REQUIRE(run, checkpoint == NULL || checkpoint->made_for == model_parameters(run),
            "the checkpoint is another run's");
    REQUIRE(run, checkpoint != NULL || !ARGUMENTS_OF(RANK, run)->was_paused,
            "a paused trial has lost its checkpoint");
    run->has_begun = true;
    gang->arrived++;
    gang->rounds = checkpoint ? checkpoint->rounds : 0;
    tally_add(&gang->tally, build_matrices(run));
    if (run->rank == 0 && run->gang_size > 1) {
        json_t *address = json_pack("{si}", "port", 1);
        send_note(run, (struct note){NOTE_TRACKER, .tracker = {address}}, NULL);
        json_decref(address);
    }
}

static struct token *snapshot(const struct step_run *run, int64_t rounds) {
    struct token *model =
        token_new(run->world, TOKEN_MODEL, model_size(&run->world->steps->source, rounds));
    model->rounds = rounds;
    model->made_for = model_parameters(run);
    return model;
}

static json_t *metrics_of(const struct step_run *run) {
    double score = (double)spec_parameter(run->spec, "max_depth") / 10 +
                   (double)spec_parameter(run->spec, "max_bin") / 1e4;
    return json_pack("{sf}", "valid-auc", score);
}

static bool deliver(struct step_run *run, int64_t rounds) {
    json_t *metrics = metrics_of(run);
    json_t *importance = object_of_columns(&run->world->steps->source, json_real(1.0 / 3));
    send_note(run, (struct note){NOTE_PRODUCT}, snapshot(run, rounds));
    give_report(run, STEP_REPORT(RANK, .rounds = rounds, .best_round = -1, .metrics = metrics,
                                 .importance = importance, .deciding_metric = "valid-auc",
                                 .is_maximised = true,
                                 .is_paused = rounds < json_get_int(run->spec, "rounds", 0)));
    json_decref(metrics);
    json_decref(importance);
    return true;
}

/* Returns whether the gang has ended. */
static bool lead_round(struct step_run *run, struct sim_gang *gang) {
    int64_t until = ARGUMENTS_OF(RANK, run)->until, all = json_get_int(run->spec, "rounds", 0);
    if (!gang->is_built) {
        require_all_rows(run, gang->tally);
        send_note(run, (struct note){NOTE_BUILT}, NULL);
        gang->is_built = true;
        return until == 0;
    }
    int64_t last = until > 0 ? MIN(until, all) : all;
    REQUIRE(run, gang->rounds <= last, "the checkpoint has too many rounds");
    if (gang->rounds < last) {
        json_t *metrics = metrics_of(run);
        gang->rounds++;
        send_note(run,
                  (struct note){NOTE_ROUND, .round = {gang->rounds - 1, gang->rounds, metrics}},
                  NULL);
        json_decref(metrics);
    }
    if (gang->rounds == last)
        return deliver(run, last);
    if (run->must_stop || gang->rounds % ROUNDS_PER_CHECKPOINT == 0)
        send_note(run, (struct note){NOTE_CHECKPOINT, .checkpoint = {gang->rounds, run->must_stop}},
                  snapshot(run, gang->rounds));
    return run->must_stop;
}

bool simulate_rank(struct step_run *run) {
    struct sim_gang *gang = gang_of(run);
    if (!run->has_begun && (run->rank == 0 || run->has_tracker))
        arrive(run, gang);
    /* XGBoost may notice that a peer is gone, or wait until it is stopped. */
    if (gang->is_broken && one_in(run->world, 50)) {
        error_set(&run->error, ERROR_WORKER_LOST, "another rank is gone");
        return true;
    }
    if (run->rank == 0 && gang->arrived == run->gang_size && !gang->is_broken)
        gang->has_ended = lead_round(run, gang);
    return gang->has_ended;
}
