/* What a submission gets whose --job-key a job holds. Only workers can look at files, so a finished
 * job is checked by an unlisted job of one task, while the client keeps asking. */
#include "scheduler/jobs/internal.h"

#include "common/url.h"
#include "proto/job_files.h"
#include "proto/job_options.h"
#include "scheduler/jobs/details.h"

#include <inttypes.h>

struct recheck {
    struct link link;
    char *token; /* of the submission that asks */
    uint64_t holder, job, asked_ms;
    json_t *spec;       /* the submission's, whose signed URLs are fresh */
    json_t *last_event; /* NULL until the check has ended */
};

static void take_report(struct job *job, struct step_result *result) {
    job_finish(job, json_pack("{sb}", "lacks_output", REPORT_OF(RECHECK, result)->lacks_output));
}

static void start_recheck(struct job *job) {
    static const struct step_hooks hooks = {take_report};
    const struct recheck *recheck = job->recheck;
    struct error error;
    const struct job *holder = jobs_find(job->jobs, recheck->holder, &error);
    if (holder == NULL) {
        job_fail(job, &error);
        return;
    }
    const char *model = json_get_text(recheck->spec, "model");
    blob_id delivered = model != NULL && path_is_url(model) ? holder->model : 0;
    struct recheck_arguments arguments = {
        {job_add_blob(job, holder->inventory.files, LIFETIME_ATTEMPT)}};
    arguments.model.task = job_add_blob(job, delivered, LIFETIME_ATTEMPT);
    job_add_step(job, &(struct job_step){
                          {STEP_RECHECK, &arguments}, .hooks = &hooks, .spec = recheck->spec});
}

static const struct job_kind recheck_job = {"recheck", .advance = start_recheck};

void recheck_hear(struct recheck *recheck, json_t *event) {
    const char *name = json_get_text(event, "event");
    if (strcmp(name, "done") == 0 || strcmp(name, "failed") == 0)
        recheck->last_event = event;
    else
        json_decref(event);
}

static void recheck_free(struct jobs *jobs, struct recheck *recheck) {
    struct job *job = id_map_get(&jobs->by_id, recheck->job);
    if (job != NULL) {
        job_cancel(job);
        job_clear_up(job);
    }
    list_remove(&jobs->rechecks, &recheck->link);
    json_decref(recheck->spec);
    json_decref(recheck->last_event);
    free(recheck->token);
    free(recheck);
}

void rechecks_expire(struct jobs *jobs, uint64_t before_ms) {
    list_each (recheck, &jobs->rechecks, struct recheck, link)
        if (recheck->asked_ms < before_ms)
            recheck_free(jobs, recheck);
}

static struct recheck *find_or_begin(const struct job *holder, const char *token,
                                     const json_t *spec, struct error *error) {
    struct jobs *jobs = holder->jobs;
    list_each (recheck, &jobs->rechecks, struct recheck, link)
        if (recheck->holder == holder->id && strcmp(recheck->token, token) == 0)
            return recheck;
    if (!jobs_have_room(jobs, error))
        return NULL;
    struct recheck *recheck = NEW(struct recheck);
    *recheck = (struct recheck){.token = xstrdup(token),
                                .holder = holder->id,
                                .job = jobs_new_unlisted_id(jobs),
                                .spec = json_deep_copy(spec)};
    list_append(&jobs->rechecks, &recheck->link);
    json_t *terms = json_pack(
        "{si sO* sO* sO*}", "workers", 1, "wait", json_object_get(spec, "wait"), "timeout",
        json_object_get(spec, "timeout"), "priority", json_object_get(spec, "priority"));
    job_new(jobs, recheck->job, &recheck_job, terms, NULL)->recheck = recheck;
    json_decref(terms);
    return recheck;
}

/* A job whose --model is its --init has itself replaced what was uploaded. */
static bool is_own_model(const struct job *holder, const json_t *fingerprint) {
    const struct jobs_host *host = &holder->jobs->host;
    json_t *own = holder->stage == JOB_DONE && holder->model != 0
                      ? json_hash(host->fingerprint(host->context, holder->model))
                      : NULL;
    bool is_it = json_equal(own, fingerprint);
    json_decref(own);
    return is_it;
}

static bool check_uploads(const struct job *holder, const struct submission *submission,
                          const json_t *spec, struct error *error) {
    const json_t *before = json_object_get(holder->inventory.facts, "uploads"), *prints;
    json_t *now = uploads_fingerprint(holder->jobs, submission->uploads);
    const char *option;
    bool ok = true;
    json_object_foreach (now, option, prints) {
        json_t *paths = spec_values(spec, option);
        for (size_t i = 0; ok && i < json_array_size(paths); i++) {
            const json_t *print = json_array_get(prints, i);
            const char *path = json_string_value(json_array_get(paths, i));
            if (path != NULL &&
                !json_equal(print, json_array_get(json_object_get(before, option), i)) &&
                !(submission->replaces_init && is_own_model(holder, print)))
                ok = fail_usage(error, "--%s %s has changed", option, url_shown(path).text);
        }
        json_decref(paths);
    }
    json_decref(now);
    return ok;
}

static bool check_dataset(const struct job *holder, struct error *error) {
    const char *name = spec_dataset(holder->spec);
    if (name == NULL || holder->stage != JOB_DONE)
        return true;
    json_t *now = dataset_fingerprint(job_dataset_origin(holder));
    bool ok =
        json_equal(now, json_object_get(holder->inventory.facts, "dataset")) ||
        fail_usage(error, "@%s has %s", name,
                   now ? "been loaded from other files, or with other options" : "been unloaded");
    json_decref(now);
    return ok;
}

static bool attach(const struct job *holder, struct admission *out) {
    const char *state = holder->stage == JOB_DONE ? "done" : "under way";
    bool is_unchecked = holder->stage == JOB_DONE && holder->inventory.facts == NULL;
    *out = (struct admission){ADMITTED_ATTACHED, holder->id};
    snprintf(out->notice, sizeof(out->notice),
             "attached to job %" PRIu64 ", which has this --job-key and is %s%s", holder->id, state,
             is_unchecked
                 ? "; an earlier release ran it, so whether its inputs have changed is not known"
                 : "");
    return true;
}

static bool run_again(const struct job *holder, const char *what, struct admission *out) {
    *out = (struct admission){ADMITTED_AGAIN};
    snprintf(out->notice, sizeof(out->notice),
             "job %" PRIu64 " has this --job-key, but %s, so it runs again", holder->id, what);
    return true;
}

static bool take_outcome(const struct job *holder, const json_t *event, struct admission *out,
                         struct error *error) {
    enum error_code code = (enum error_code)json_get_int(event, "status", ERROR_NONE);
    if (code != ERROR_NONE)
        return fail_as(error, code == ERROR_WORKER_LOST ? ERROR_UNAVAILABLE : code, "%s",
                       json_get_text(event, "message"));
    if (json_get_bool(event, "lacks_output"))
        return run_again(holder, "its output is gone or has changed", out);
    if (holder->model_loss != NULL)
        return run_again(holder, "its model is lost", out);
    return attach(holder, out);
}

static bool examine(struct job *holder, const struct submission *submission, const json_t *spec,
                    struct admission *out, struct error *error) {
    const struct inventory *inventory = &holder->inventory;
    if (inventory->facts != NULL &&
        !(check_uploads(holder, submission, spec, error) && check_dataset(holder, error)))
        return false;
    if (holder->kind->naming == NAMING_FREES_DATASET &&
        jobs_find_loader(holder->jobs, spec_name(spec)) != NULL)
        return run_again(holder, "the dataset has been loaded since", out);
    if (holder->stage != JOB_DONE || holder->kind->naming == NAMING_FREES_DATASET)
        return attach(holder, out);
    if (inventory->facts != NULL && inventory->files == 0)
        return run_again(holder, "the list of its inputs is lost", out);
    struct recheck *recheck =
        find_or_begin(holder, submission->token ? submission->token : "", spec, error);
    if (recheck == NULL)
        return false;
    recheck->asked_ms = holder->jobs->now_ms;
    *out = (struct admission){ADMITTED_NOT_YET};
    if (recheck->last_event == NULL)
        return true;
    bool ok = take_outcome(holder, recheck->last_event, out, error);
    recheck_free(holder->jobs, recheck);
    return ok;
}

bool key_admit(struct job *holder, const struct submission *submission, const json_t *spec,
               struct admission *out, struct error *error) {
    if (examine(holder, submission, spec, out, error))
        return true;
    const char *key = json_get_text(spec, "job-key");
    if (error->code == ERROR_USAGE)
        return fail_usage(error,
                          "--job-key %s is taken by job %" PRIu64
                          ", and since that began, %s; give another key to run anew",
                          key, holder->id, error->message);
    return fail_in(error, "--job-key %s: cannot check the files of job %" PRIu64, key, holder->id);
}
