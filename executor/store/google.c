/* Google Cloud Storage, through its XML API, which lists and uploads as S3 does. */
#include "executor/store/google_files.h"

#include <unistd.h>

#define NO_SOURCE                                                                                  \
    "none, as the worker has no GOOGLE_APPLICATION_CREDENTIALS, gcloud login or metadata server"

static bool from_file(const char *path, struct credentials *out, struct error *error) {
    out->origin = xstrdup(path);
    json_t *file = secret_file_read_json(path, error);
    bool ok = file != NULL && google_token_from_file(file, out, error);
    if (out->project == NULL)
        out->project = copy_if_set(json_get_text(file, "quota_project_id"));
    json_decref(file);
    return ok || fail_in(error, "credentials from %s", path);
}

/* Returns where the credentials are from, or why there are none. A public bucket needs none. */
static char *from_metadata_server(struct credentials *out) {
    const char *host = setting("GCE_METADATA_HOST");
    if (strcasecmp(either(setting("NO_GCE_CHECK"), ""), "true") == 0)
        return xstrdup(NO_SOURCE);
    char *url = xasprintf("http://%s/computeMetadata/v1/instance/service-accounts/default/token",
                          either(host, "metadata.google.internal"));
    struct request request = {.headers = {{"Metadata-Flavor", "Google"}}};
    struct error error;
    bool is_expected = host != NULL || machine_is_made_by("product_name", "Google");
    bool ok = metadata_request(url, &request, is_expected, out, &error);
    bool is_there = is_expected || request.reply.status != 0;
    ok = ok && credentials_take_token(out, reply_take_json(&request.reply, &error), &error);
    reply_free(&request.reply);
    free(url);
    if (ok)
        return xstrdup("Google's metadata server");
    return is_there ? xasprintf("none from Google's metadata server: %s", error.message)
                    : xstrdup(NO_SOURCE);
}

static char *login_path(void) {
    const char *config = setting("CLOUDSDK_CONFIG"), *home = setting("HOME");
    return xasprintf("%s%s/application_default_credentials.json",
                     config ? config
                     : home ? home
                            : "",
                     config ? "" : "/.config/gcloud");
}

bool google_find(struct credentials *out, struct error *error) {
    const char *emulator = setting("STORAGE_EMULATOR_HOST");
    const char *endpoint = emulator != NULL ? emulator : setting("COPSE_GCS_ENDPOINT");
    out->endpoint = copy_endpoint(endpoint != NULL ? endpoint : "https://storage.googleapis.com");
    if (emulator != NULL) {
        out->origin = xstrdup("none, as STORAGE_EMULATOR_HOST is set");
        return true;
    }
    out->project = copy_if_set(setting("GOOGLE_CLOUD_QUOTA_PROJECT"));
    if (setting("GS_ACCESS_KEY_ID") != NULL) {
        out->name = xstrdup(setting("GS_ACCESS_KEY_ID"));
        out->secret = copy_if_set(setting("GS_SECRET_ACCESS_KEY"));
        out->region = xstrdup("auto");
        out->origin = xstrdup("GS_ACCESS_KEY_ID and GS_SECRET_ACCESS_KEY");
        return out->secret != NULL || fail(error, "GS_SECRET_ACCESS_KEY is not set");
    }
    if (setting("GOOGLE_APPLICATION_CREDENTIALS") != NULL)
        return from_file(setting("GOOGLE_APPLICATION_CREDENTIALS"), out, error);
    char *login = login_path();
    bool ok = true;
    if (access(login, F_OK) == 0)
        ok = from_file(login, out, error);
    else
        out->origin = from_metadata_server(out);
    free(login);
    return ok;
}

/* A request signed with an HMAC key is an S3 request, with no x-goog headers. */
static bool address_as_s3(struct transfer *transfer, const struct credentials *credentials,
                          struct error *error) {
    if (!s3_address(transfer, credentials, error))
        return false;
    if (credentials->project != NULL) {
        buffer_printf(&transfer->url,
                      "%cuserProject=", strchr(buffer_text(&transfer->url), '?') ? '&' : '?');
        url_append_escaped(&transfer->url, credentials->project, "");
    }
    return true;
}

bool google_address(struct transfer *transfer, const struct credentials *credentials,
                    struct error *error) {
    const struct request *request = transfer->request;
    if (credentials->secret != NULL)
        return address_as_s3(transfer, credentials, error);
    buffer_printf(&transfer->url, "%s/%s", credentials->endpoint, request->location->bucket);
    transfer_append_target(transfer);
    if (request->generation != NULL)
        transfer_add_header(transfer, "x-goog-if-generation-match", request->generation);
    else
        transfer_add_header(transfer, "If-Match", request->etag);
    transfer_add_header(transfer, "x-goog-user-project", credentials->project);
    if (credentials->token != NULL)
        transfer_add_bearer(transfer, credentials->token);
    return true;
}
