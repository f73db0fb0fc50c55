/* Google Cloud Storage, through its XML API, which lists and uploads as S3 does. */
#include "common/files.h"
#include "executor/store/services.h"

#include <openssl/pem.h>
#include <unistd.h>

#define KEY_FILE_BYTES_MAX (1 << 20)
#define SCOPE "https://www.googleapis.com/auth/devstorage.read_write"

static void base64url_append(struct buffer *out, struct bytes bytes) {
    size_t start = out->size;
    base64_append(out, bytes);
    while (out->size > start && out->data[out->size - 1] == '=')
        out->size--;
    for (size_t i = start; i < out->size; i++)
        out->data[i] = out->data[i] == '+' ? '-' : out->data[i] == '/' ? '_' : out->data[i];
}

static void append_jwt_part(struct buffer *jwt, json_t *part) {
    struct buffer text = {0};
    json_write(&text, part);
    base64url_append(jwt, buffer_bytes(&text));
    buffer_free(&text);
    json_decref(part);
}

static bool make_assertion(const json_t *file, const char *audience, struct buffer *jwt,
                           struct error *error) {
    const char *account = json_get_text(file, "client_email");
    const char *pem = json_get_text(file, "private_key");
    if (account == NULL || pem == NULL)
        return fail(error, "client_email or private_key is missing");
    json_int_t now = time(NULL);
    append_jwt_part(jwt, json_pack("{s:s, s:s, s:s*}", "alg", "RS256", "typ", "JWT", "kid",
                                   json_get_text(file, "private_key_id")));
    buffer_printf(jwt, ".");
    append_jwt_part(jwt, json_pack("{s:s, s:s, s:s, s:I, s:I}", "iss", account, "scope", SCOPE,
                                   "aud", audience, "iat", now, "exp", now + 3600));
    BIO *source = BIO_new_mem_buf(pem, -1);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(source, NULL, NULL, "");
    EVP_MD_CTX *signer = EVP_MD_CTX_new();
    uint8_t signature[1024];
    size_t size = sizeof(signature);
    bool ok = key != NULL && EVP_DigestSignInit(signer, NULL, EVP_sha256(), NULL, key) == 1 &&
              EVP_DigestSign(signer, signature, &size, jwt->data, jwt->size) == 1;
    if (ok) {
        buffer_printf(jwt, ".");
        base64url_append(jwt, (struct bytes){signature, size});
    }
    EVP_MD_CTX_free(signer);
    EVP_PKEY_free(key);
    BIO_free(source);
    return ok || fail(error, "private_key is not an RSA key in PEM form");
}

static bool fetch_token(const char *url, struct request *request, struct credentials *out,
                        struct error *error) {
    json_t *reply = credentials_request_json(url, request, error);
    if (reply == NULL)
        return false;
    out->token = copy_if_set(json_get_text(reply, "access_token"));
    out->expires = time(NULL) + (int32_t)json_get_int(reply, "expires_in", 3600);
    json_decref(reply);
    return out->token != NULL || fail(error, "the reply has no access_token");
}

static bool trade_for_token(const json_t *file, struct credentials *out, struct error *error) {
    const char *type = json_get_text(file, "type"), *url = json_get_text(file, "token_uri");
    url = url != NULL ? url : "https://oauth2.googleapis.com/token";
    struct buffer form = {0}, jwt = {0};
    bool ok = true;
    if (type != NULL && strcmp(type, "service_account") == 0) {
        ok = make_assertion(file, url, &jwt, error);
        form_append(&form, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
        form_append(&form, "assertion", buffer_text(&jwt));
    } else if (type != NULL && strcmp(type, "authorized_user") == 0) {
        static const char *const fields[] = {"client_id", "client_secret", "refresh_token"};
        form_append(&form, "grant_type", "refresh_token");
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            form_append(&form, fields[i], json_get_text(file, fields[i]));
        out->project = copy_if_set(json_get_text(file, "quota_project_id"));
    } else {
        ok = fail(error, "its type is \"%s\", but Copse knows service_account and authorized_user",
                  type != NULL ? type : "");
    }
    struct request request = {.method = "POST", .body = buffer_bytes(&form)};
    ok = ok && fetch_token(url, &request, out, error);
    buffer_free(&form);
    buffer_free(&jwt);
    return ok;
}

static bool from_file(const char *path, struct credentials *out, struct error *error) {
    out->origin = xstrdup(path);
    struct buffer text = {0};
    json_t *file = NULL;
    bool ok = file_read(path, KEY_FILE_BYTES_MAX, &text, error) &&
              ((file = json_from_bytes(buffer_bytes(&text), error)) != NULL ||
               fail(error, "it is not JSON")) &&
              trade_for_token(file, out, error);
    json_decref(file);
    buffer_free(&text);
    return ok || fail_in(error, "credentials from %s", path);
}

static void from_metadata_server(struct credentials *out) {
    const char *host = setting("GCE_METADATA_HOST"), *skip = setting("NO_GCE_CHECK");
    if (skip != NULL && strcasecmp(skip, "true") == 0)
        return;
    char *url = xasprintf("http://%s/computeMetadata/v1/instance/service-accounts/default/token",
                          host != NULL ? host : "metadata.google.internal");
    struct request request = {
        .headers = {{"Metadata-Flavor", "Google"}}, .is_link_local = true, .is_probe = true};
    struct error absent;
    if (fetch_token(url, &request, out, &absent))
        out->origin = xstrdup("Google's metadata server");
    free(url);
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
        from_metadata_server(out);
    free(login);
    if (out->origin == NULL)
        out->origin = xstrdup("none, as the worker has no GOOGLE_APPLICATION_CREDENTIALS, gcloud "
                              "login or metadata server");
    return ok;
}

bool google_address(struct transfer *transfer, const struct credentials *credentials,
                    struct error *error) {
    const struct request *request = transfer->request;
    /* A request signed with an HMAC key is an S3 request, with no x-goog headers. */
    if (credentials->secret != NULL)
        return s3_address(transfer, credentials, error);
    buffer_printf(&transfer->url, "%s/%s", credentials->endpoint, request->location->bucket);
    transfer_append_target(transfer);
    if (request->generation != NULL)
        transfer_add_header(transfer, "x-goog-if-generation-match", request->generation);
    else
        transfer_add_header(transfer, "If-Match", request->etag);
    transfer_add_header(transfer, "x-goog-user-project", credentials->project);
    if (credentials->token != NULL) {
        char *bearer = xasprintf("Bearer %s", credentials->token);
        transfer_add_header(transfer, "Authorization", bearer);
        free(bearer);
    }
    return true;
}
