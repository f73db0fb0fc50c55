#include "common/text.h"
#include "worker/boost/collective.h"
#include "worker/boost/model.h"
#include "worker/boost/trainer.h"
#include "worker/store/store.h"
#include "worker/tasks/builtins.h"

#include <signal.h>

#define TRACKER_WAIT_MS 120000
/* How long a rank that lost a peer keeps quiet, so that the job hears of the cause first. */
#define CAUSE_WAIT_MS 3000
#define IMPORTANT_FEATURES_MAX 10

enum { INPUT_SETTLE, INPUT_CUTS, INPUT_PREPARE, INPUT_FIRST_LOAD };

static bool join_ranks(struct task *task, TrackerHandle *tracker, struct error *error) {
    if (task_gang_size(task) == 1)
        return true;
    signal(SIGPIPE, SIG_IGN);
    json_t *address;
    if (task_rank(task) == 0) {
        if ((address = tracker_start(task_host(task), task_ports(task), task_gang_size(task),
                                     tracker, error)) == NULL)
            return false;
        task_note(task, json_pack("{sO}", "tracker", address));
    } else if ((address = task_hear(task, TRACKER_WAIT_MS)) == NULL) {
        return fail_as(error, ERROR_TIMEOUT, "the first rank did not start its tracker");
    }
    bool ok =
        collective_join(address, task_ports(task), task_rank(task), task_gang_size(task), error);
    json_decref(address);
    return ok;
}

static void tell_of_queries(struct task *task, const struct trainer *trainer) {
    if (trainer->queries == 0)
        return;
    task_note(task, json_pack("{so}", "say",
                              json_sprintf("%s queries of %.1f rows on average; %s of a single row",
                                           format_count(trainer->queries).text,
                                           (double)trainer->rows / (double)trainer->queries,
                                           format_count(trainer->single_row_queries).text)));
    if (trainer->single_row_queries * 2 > trainer->queries)
        task_note(task, json_pack("{ss}", "warn",
                                  "most queries have one row, which teaches nothing about "
                                  "order: is --group the right column?"));
}

static void pass_on_warnings(struct task *task) {
    json_t *warnings = xgb_take_warnings();
    for (size_t i = 0; task_rank(task) == 0 && i < json_array_size(warnings); i++) {
        const char *text = json_string_value(json_array_get(warnings, i));
        /* A rank with no rows of a validation set is in order. */
        if (strstr(text, "Empty dataset") == NULL && strstr(text, "Dataset is empty") == NULL)
            task_note(task, json_pack("{so}", "warn", json_sprintf("XGBoost: %s", text)));
    }
    json_decref(warnings);
}

static bool boost(struct task *task, struct trainer *trainer, struct error *error) {
    int64_t rounds = json_get_int(task_spec(task), "rounds", 1);
    bool first = task_rank(task) == 0, stop = false;
    if (first) {
        tell_of_queries(task, trainer);
        task_note(task, json_pack("{sb}", "built", true));
    }
    for (int64_t done = 0; done < rounds && !stop; done++) {
        json_t *metrics;
        if (!trainer_round(trainer, &metrics, &stop, error))
            return false;
        if (done == 0)
            pass_on_warnings(task);
        if (first)
            task_note(task, json_pack("{si sO}", "round", trainer->round - 1, "metrics", metrics));
        json_decref(metrics);
    }
    return true;
}

static bool deliver(struct task *task, struct trainer *trainer, struct error *error) {
    const char *path = json_get_text(task_spec(task), "model"), *data;
    bool url = path != NULL && strstr(path, "://") != NULL;
    size_t length = path == NULL ? 0 : url ? strcspn(path, "?") : strlen(path);
    bool as_json = length >= 5 && memcmp(path + length - 5, ".json", 5) == 0;
    bst_ulong size;
    json_t *importance;
    if (!trainer_finish_model(trainer, error) ||
        (importance = model_importance(trainer->booster, IMPORTANT_FEATURES_MAX, error)) == NULL)
        return false;
    bool chosen = trainer->best_round >= 0;
    task_report(task,
                json_pack("{si so* sO so so*}", "rounds",
                          chosen ? trainer->best_round + 1 : trainer->round, "best_round",
                          chosen ? json_integer(trainer->best_round) : NULL, "metrics",
                          trainer->results, "importance", importance, "queries",
                          trainer->queries ? json_integer((json_int_t)trainer->queries) : NULL));
    const char *format = as_json ? "{\"format\":\"json\"}" : "{\"format\":\"ubj\"}";
    if (!xgb_ok(XGBoosterSaveModelToBuffer(trainer->booster, format, &size, &data), error))
        return false;
    struct bytes model = {(const uint8_t *)data, size};
    return (!url || store_put(path, model, error)) &&
           task_note_with(task, json_pack("{sb}", "model", true), model, error);
}

static bool train(struct task *task, const struct dataset *dataset, struct error *error) {
    struct trainer trainer;
    TrackerHandle tracker = NULL;
    bool ok = trainer_init(&trainer, dataset, task_input(task, INPUT_CUTS),
                           task_input(task, INPUT_PREPARE), task_threads(task), error) &&
              join_ranks(task, &tracker, error) && trainer_build(&trainer, error) &&
              boost(task, &trainer, error) &&
              (task_rank(task) > 0 || deliver(task, &trainer, error));
    /* After a failure the links stay open: the others are about to be killed, and their errors
     * would only hide this one. */
    if (ok) {
        collective_leave();
        tracker_finish(tracker);
    } else if (xgb_lost_a_peer()) {
        json_decref(task_hear(task, CAUSE_WAIT_MS));
        error_prefix(error, "worker %s lost touch with the others", task_worker_name(task));
    }
    trainer_free(&trainer);
    return ok;
}

bool rank_task(struct task *task, struct error *error) {
    size_t load_count = json_get_int(task_arguments(task), "loads", 0);
    struct dataset dataset;
    bool ok = task_dataset(task, INPUT_FIRST_LOAD, load_count, &dataset, error);
    for (size_t i = INPUT_FIRST_LOAD + load_count; i < task_input_count(task); i++)
        array_push(&dataset.moved, task_input(task, i));
    xgb_keep_warnings();
    ok = ok && train(task, &dataset, error);
    json_decref(xgb_take_warnings());
    dataset_free(&dataset);
    return ok;
}
