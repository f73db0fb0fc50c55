/* Predicting: once the shares are scored, one step writes the file, or each share its parts of the
 * folder, between a step that opens the folder and one that seals it.
 *
 * A share gives the same parts under the same names on any worker, so writing it again is safe. */
#include "common/url.h"
#include "proto/frames.h"
#include "proto/job_options.h"
#include "scheduler/kinds/kinds.h"
#include "scheduler/kinds/scoring.h"

#include <inttypes.h>
#include <stdio.h>

/* Kept from when the job first touches the folder, so that after a restart it may clear it. */
#define KEPT_FOLDER "folder"

struct predict {
    struct scoring scoring;
    enum { FOLDER_UNTOUCHED, FOLDER_OPEN, FOLDER_SEALING } folder;
    uint64_t files;
};

static const char *out_of(const struct job *job) {
    return json_get_text(job_spec(job), "out");
}

static bool owns_folder(const struct job *job) {
    const json_t *facts;
    job_kept(job, KEPT_FOLDER, &facts);
    return facts != NULL;
}

static void finish(struct job *job, struct step_result *result) {
    struct predict *state = job_state(job);
    struct error error;
    if (result->product != 0 &&
        !job_fill_frame(job, frame_name(out_of(job)), result->product, &error)) {
        job_fail(job, &error);
        return;
    }
    if (result->step == STEP_WRITE)
        state->files = REPORT_OF(WRITE, result)->files;
    json_object_update_new(state->scoring.summary,
                           json_pack("{sI ss}", "files", (json_int_t)state->files, "out",
                                     url_shown(out_of(job)).text));
    job_finish(job, json_incref(state->scoring.summary));
}

static void write_file(struct job *job, const struct scoring *scoring) {
    static const struct step_hooks hooks = {finish};
    job_add_step(job, &(struct job_step){STEP_CALL(WRITE, scoring->models.items[0],
                                                   {scoring->scores.items, scoring->scores.count},
                                                   scoring->total.formats),
                                         .hooks = &hooks});
}

static void add_folder_step(struct job *job, enum step step, bool is_repeat,
                            const struct step_hooks *hooks) {
    struct short_text writer;
    snprintf(writer.text, sizeof(writer.text), "job %" PRIu64 " of %" PRIu64, job_id(job),
             job_submitted_ms(job));
    job_add_step(job, &(struct job_step){{step, &(struct folder_arguments){writer.text, is_repeat}},
                                         .hooks = hooks});
}

static void take_open_folder(struct job *job, struct step_result *result) {
    (void)result;
    ((struct predict *)job_state(job))->folder = FOLDER_OPEN;
}

static void take_parts(struct job *job, struct step_result *result) {
    struct predict *state = job_state(job);
    state->files += REPORT_OF(WRITE, result)->files;
    ((struct share *)result->context)->is_delivered = true;
    job_forgive_losses(job);
}

static void write_parts(struct job *job, const struct scoring *scoring) {
    static const struct step_hooks hooks = {take_parts};
    uint64_t first_piece = 0;
    for (size_t i = 0; i < scoring->scores.count; i++) {
        struct share *share = scoring->scan.shares.items[i];
        if (!share->is_delivered)
            job_add_step(job, &(struct job_step){STEP_CALL(WRITE, scoring->models.items[0],
                                                           {&scoring->scores.items[i], 1},
                                                           scoring->total.formats, first_piece),
                                                 share->worker, &hooks, share,
                                                 .threads = share_threads(job, share)});
        first_piece += ((const struct score_report *)share->report.record)->pieces;
    }
}

static void write_folder(struct job *job, struct predict *state) {
    static const struct step_hooks open_hooks = {take_open_folder}, seal_hooks = {finish};
    if (state->folder == FOLDER_UNTOUCHED) {
        add_folder_step(job, STEP_OPEN_FOLDER, owns_folder(job), &open_hooks);
        job_keep(job, KEPT_FOLDER, 0, json_object());
        return;
    }
    write_parts(job, &state->scoring);
    if (job_must_wait(job))
        return;
    add_folder_step(job, STEP_SEAL_FOLDER, state->folder == FOLDER_SEALING, &seal_hooks);
    state->folder = FOLDER_SEALING;
}

static void advance(struct job *job) {
    struct predict *state = job_state(job);
    if (!scoring_advance(job, STEP_PREDICT, 1, owns_folder(job)))
        return;
    job_phase(job, "write");
    if (output_form_of(out_of(job)) == OUTPUT_FOLDER)
        write_folder(job, state);
    else
        write_file(job, &state->scoring);
}

const struct job_kind predict_job = {"predict", sizeof(struct predict), NULL, advance,
                                     SCORING_CALLBACKS};
