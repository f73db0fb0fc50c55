/* Submitting, cancelling and collecting jobs. */
#include "client/spec.h"

#include "common/clock.h"
#include "common/files.h"
#include "common/text.h"
#include "proto/job_files.h"
#include "proto/job_record.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <uv.h>
#include <zlib.h>

/* A finished job with the same --job-key is checked first. That ends within the job's --wait,
 * unless the workers are busy, and always within its --timeout. */
static json_t *ask_until_admitted(copse_client *client, json_t *request, struct error *error) {
    enum { PAUSE_MS_MAX = 500 };
    for (uint64_t pause_ms = 10;; pause_ms = MIN(2 * pause_ms, PAUSE_MS_MAX)) {
        json_t *answer = client_request(client, json_incref(request), error);
        if (!json_get_bool(answer, "not_yet"))
            return answer;
        json_decref(answer);
        for (uint64_t until_ms = clock_ms() + pause_ms; client_await(client, until_ms, error);)
            continue;
    }
}

/* Returns the job's id, or 0. */
static copse_job try_submit(copse_client *client, const copse_spec *spec, json_t *request,
                            struct error *error) {
    uint64_t first_upload = client->last_task + 1;
    json_object_set_new(request, "uploads", json_object());
    bool ok = client_mend(client, NO_DEADLINE, error) &&
              spec_upload(client, spec, json_object_get(request, "uploads"), error);
    json_t *answer = ok ? ask_until_admitted(client, request, error) : NULL;
    for (uint64_t task = first_upload; task <= client->last_task; task++)
        if (id_map_get(&client->futures, task) != NULL)
            future_release(client, id_map_get(&client->futures, task));
    struct error ignored;
    client_flush(client, &ignored);
    copse_job job = (copse_job)json_get_int(answer, "job", 0);
    if (json_get_text(answer, "attached") != NULL)
        stream_attach(client, job, json_get_text(answer, "attached"));
    json_decref(answer);
    return job;
}

/* The workers write --out, but only the client knows where an uploaded model came from. */
static bool check_outputs(const json_t *spec, struct error *error) {
    if (!spec_scores_models(spec))
        return spec_check_spared(spec, "model", json_get_text(spec, "model"), error);
    json_t *models = json_pack("{sO* sO*}", "model", json_object_get(spec, "model"), "out",
                               json_object_get(spec, "out"));
    bool ok = spec_check_spared(models, "out", json_get_text(spec, "out"), error);
    json_decref(models);
    return ok;
}

/* In a container, the user often has a number and no name. */
static json_t *describe_submitter(void) {
    uv_passwd_t account;
    char host[UV_MAXHOSTNAMESIZE] = "";
    bool has_name = uv_os_get_passwd(&account) == 0;
    json_t *user = has_name ? json_readable(bytes_of_text(account.username))
                            : json_sprintf("%u", (unsigned)geteuid());
    if (has_name)
        uv_os_free_passwd(&account);
    uv_os_gethostname(host, &(size_t){sizeof(host)});
    return json_pack("{so so}", "user", user, "host", json_readable(bytes_of_text(host)));
}

/* `spec` is complete. Returns the job's id, or 0. */
static copse_job submit(copse_client *client, const copse_spec *spec, struct error *error) {
    /* If the answer is lost, the scheduler knows the repeat by this. */
    uint64_t token[2] = {0};
    uv_random(NULL, NULL, token, sizeof(token), 0, NULL);
    json_t *request = json_pack("{ss ss sO so}", "ask", "submit", "kind", spec->schema->kind,
                                "spec", spec->values, "token",
                                json_sprintf("%016" PRIx64 "%016" PRIx64, token[0], token[1]));
    json_object_update_new(request, describe_submitter());
    const char *init = json_get_text(spec->values, "init"),
               *model = json_get_text(spec->values, "model");
    if (init != NULL && model != NULL && paths_name_one_file(init, model))
        json_object_set_new(request, "replaces_init", json_true());
    copse_job job;
    while ((job = try_submit(client, spec, request, error)) == 0 && client_may_retry(client))
        continue;
    json_decref(request);
    return job;
}

copse_status copse_job_submit(copse_client *client, const copse_spec *spec, copse_job *out,
                              copse_error *error) {
    struct error cause;
    copse_spec whole = *spec;
    whole.values = json_deep_copy(spec->values);
    bool is_sound = spec_take_record(whole.values, &cause) &&
                    job_spec_complete(whole.schema, whole.values, &cause) &&
                    check_outputs(whole.values, &cause);
    *out = is_sound ? submit(client, &whole, &cause) : 0;
    json_decref(whole.values);
    return client_result(*out != 0, &cause, error);
}

static copse_status order(copse_client *client, const char *request, copse_job job,
                          copse_error *error) {
    struct error cause;
    json_t *answer =
        client_insist(client, json_pack("{ss sI}", "ask", request, "job", (json_int_t)job), &cause);
    json_decref(answer);
    return client_result(answer != NULL, &cause, error);
}

copse_status copse_job_cancel(copse_client *client, copse_job job, copse_error *error) {
    return order(client, "cancel", job, error);
}

copse_status copse_job_pause(copse_client *client, copse_job job, copse_error *error) {
    return order(client, "pause", job, error);
}

copse_status copse_job_resume(copse_client *client, copse_job job, copse_error *error) {
    return order(client, "resume", job, error);
}

/* Takes `request`, which asks for the blob that `what` describes. */
static bool try_fetch(copse_client *client, json_t *request, const char *what,
                      struct error *error) {
    struct future *future = future_new(client, 0, true);
    json_object_set_new(request, "task", json_integer((json_int_t)future->task));
    json_t *answer = client_request(client, request, error);
    if (answer == NULL) {
        future_withdraw(client, future);
        return false;
    }
    const char *file = json_get_text(answer, "file");
    bool ok = (future_fetch(client, future, NO_DEADLINE, error) &&
               (crc32_z(0, future->data, future->size) == (uLong)json_get_int(answer, "crc32", 0) ||
                fail(error, "it is damaged: its checksum is wrong")));
    if (!ok && error->code == ERROR_FAILED)
        error_prefix(error, "%s, in the scheduler's %s", what, file ? file : "memory");
    json_decref(answer);
    if (ok) {
        buffer_free(&client->lent);
        client->lent = (struct buffer){future->data, future->size, future->size};
        future->data = NULL;
    }
    future_release(client, future);
    struct error ignored;
    client_flush(client, &ignored);
    return ok;
}

static bool fetch_model(copse_client *client, copse_job job, struct error *error) {
    char *what = xasprintf("the model of job %" PRIu64, job);
    bool ok;
    do
        ok = client_mend(client, NO_DEADLINE, error) &&
             try_fetch(client, json_pack("{ss sI}", "ask", "model", "job", (json_int_t)job), what,
                       error);
    while (!ok && client_may_retry(client));
    free(what);
    return ok;
}

bool client_collect_frame(copse_client *client, const char *frame, struct error *error) {
    return try_fetch(client, json_pack("{ss ss}", "ask", "collect", "frame", frame),
                     "the predictions", error);
}

copse_status copse_job_fetch_model(copse_client *client, copse_job job, copse_bytes *out,
                                   copse_error *error) {
    struct error cause;
    bool ok = fetch_model(client, job, &cause);
    *out = (copse_bytes){ok ? client->lent.data : NULL, ok ? client->lent.size : 0};
    return client_result(ok, &cause, error);
}

/* XGBoost goes by the name, so it could not load a model saved under the other format's. */
static bool check_name(const char *path, struct bytes model, struct error *error) {
    const char *suffix = model.size > 1 && model.data[1] == '"' ? ".json" : ".ubj";
    return text_ends_with(path, suffix) || fail_usage(error,
                                                      "cannot save the model as %s: the job made "
                                                      "it in the format for a name that ends in %s",
                                                      path, suffix);
}

copse_status copse_job_save_model(copse_client *client, copse_job job, const char *path,
                                  copse_error *error) {
    struct error cause;
    bool ok = fetch_model(client, job, &cause) &&
              check_name(path, buffer_bytes(&client->lent), &cause) &&
              file_replace(path, buffer_bytes(&client->lent), &cause);
    return client_result(ok, &cause, error);
}
