#include "executor/store/google_files.h"

#include <openssl/pem.h>

#define STORAGE_SCOPE "https://www.googleapis.com/auth/devstorage.read_write"
/* Of a token that is only used to get another. */
#define PLATFORM_SCOPE "https://www.googleapis.com/auth/cloud-platform"
#define OAUTH_URL "https://oauth2.googleapis.com/token"
#define STS_URL "https://sts.googleapis.com/v1/token"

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

static bool make_assertion(const json_t *file, const char *audience, const char *scope,
                           struct buffer *jwt, struct error *error) {
    const char *account = json_get_text(file, "client_email");
    const char *pem = json_get_text(file, "private_key");
    if (account == NULL || pem == NULL)
        return fail(error, "client_email or private_key is missing");
    json_int_t now = time(NULL);
    append_jwt_part(jwt, json_pack("{s:s, s:s, s:s*}", "alg", "RS256", "typ", "JWT", "kid",
                                   json_get_text(file, "private_key_id")));
    buffer_printf(jwt, ".");
    append_jwt_part(jwt, json_pack("{s:s, s:s, s:s, s:I, s:I}", "iss", account, "scope", scope,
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

/* Frees the form. If `client` is not NULL, its client_id, if any, signs in. */
static bool post_form(const char *url, struct buffer *form, const json_t *client,
                      struct credentials *out, struct error *error) {
    struct buffer basic = {0};
    if (json_get_text(client, "client_id") != NULL) {
        char *pair = xasprintf("%s:%s", json_get_text(client, "client_id"),
                               either(json_get_text(client, "client_secret"), ""));
        buffer_printf(&basic, "Basic ");
        base64_append(&basic, bytes_of_text(pair));
        free(pair);
    }
    struct request request = {
        .method = "POST",
        .headers = {{"Authorization", basic.size ? buffer_text(&basic) : NULL}},
        .body = buffer_bytes(form)};
    bool ok = credentials_take_token(out, credentials_request_json(url, &request, error), error);
    buffer_free(&basic);
    buffer_free(form);
    return ok;
}

static bool from_key(const json_t *file, const char *scope, struct credentials *out,
                     struct error *error) {
    const char *url = either(json_get_text(file, "token_uri"), OAUTH_URL);
    struct buffer form = {0}, jwt = {0};
    bool ok = make_assertion(file, url, scope, &jwt, error);
    if (ok) {
        form_append(&form, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
        form_append(&form, "assertion", buffer_text(&jwt));
        ok = post_form(url, &form, NULL, out, error);
    }
    buffer_free(&jwt);
    return ok;
}

static bool from_login(const json_t *file, const char *scope, struct credentials *out,
                       struct error *error) {
    static const char *const fields[] = {"client_id", "client_secret", "refresh_token"};
    (void)scope;
    struct buffer form = {0};
    form_append(&form, "grant_type", "refresh_token");
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        form_append(&form, fields[i], json_get_text(file, fields[i]));
    return post_form(either(json_get_text(file, "token_uri"), OAUTH_URL), &form, NULL, out, error);
}

static bool from_workforce_login(const json_t *file, const char *scope, struct credentials *out,
                                 struct error *error) {
    (void)scope;
    if (json_get_text(file, "token_url") == NULL)
        return fail(error, "token_url is missing");
    struct buffer form = {0};
    form_append(&form, "grant_type", "refresh_token");
    form_append(&form, "refresh_token", json_get_text(file, "refresh_token"));
    return post_form(json_get_text(file, "token_url"), &form, file, out, error);
}

/* Replaces the token in `out` by that of the service account which the file names. */
static bool impersonate(const json_t *file, const char *scope, struct credentials *out,
                        struct error *error) {
    const char *url = json_get_text(file, "service_account_impersonation_url");
    if (url == NULL)
        return fail(error, "service_account_impersonation_url is missing");
    int64_t seconds = json_get_int(json_object_get(file, "service_account_impersonation"),
                                   "token_lifetime_seconds", 3600);
    json_t *reply = credentials_post_json(url,
                                          json_pack("{s[s] so sO*}", "scope", scope, "lifetime",
                                                    json_sprintf("%ds", (int)seconds), "delegates",
                                                    json_object_get(file, "delegates")),
                                          out->token, error);
    free(out->token);
    out->token = copy_if_set(json_get_text(reply, "accessToken"));
    out->expires = expiry_of(json_get_text(reply, "expireTime"));
    bool ok = reply != NULL && (out->token != NULL || fail(error, "the reply has no accessToken"));
    json_decref(reply);
    return ok;
}

static bool from_federation(const json_t *file, const char *scope, struct credentials *out,
                            struct error *error) {
    bool impersonates = json_get_text(file, "service_account_impersonation_url") != NULL;
    const char *project = json_get_text(file, "workforce_pool_user_project");
    struct buffer form = {0}, subject = {0}, options = {0};
    bool ok = google_subject_token(file, &subject, error) || fail_in(error, "credential_source");
    if (ok) {
        form_append(&form, "grant_type", "urn:ietf:params:oauth:grant-type:token-exchange");
        form_append(&form, "audience", json_get_text(file, "audience"));
        form_append(&form, "scope", impersonates ? PLATFORM_SCOPE : scope);
        form_append(&form, "requested_token_type", "urn:ietf:params:oauth:token-type:access_token");
        form_append(&form, "subject_token", buffer_text(&subject));
        form_append(&form, "subject_token_type", json_get_text(file, "subject_token_type"));
        if (project != NULL && json_get_text(file, "client_id") == NULL) {
            json_t *paying = json_pack("{ss}", "userProject", project);
            json_write(&options, paying);
            json_decref(paying);
            form_append(&form, "options", buffer_text(&options));
        }
        ok = post_form(either(json_get_text(file, "token_url"), STS_URL), &form, file, out, error);
    }
    buffer_free(&subject);
    buffer_free(&options);
    return ok && (!impersonates || impersonate(file, scope, out, error));
}

static bool trade(const json_t *file, const char *scope, struct credentials *out,
                  struct error *error);

static bool from_impersonation(const json_t *file, const char *scope, struct credentials *out,
                               struct error *error) {
    return (trade(json_object_get(file, "source_credentials"), PLATFORM_SCOPE, out, error) ||
            fail_in(error, "source_credentials")) &&
           impersonate(file, scope, out, error);
}

static bool trade(const json_t *file, const char *scope, struct credentials *out,
                  struct error *error) {
    static const struct {
        const char *name;
        bool (*trade)(const json_t *file, const char *scope, struct credentials *out,
                      struct error *error);
    } types[] = {{"service_account", from_key},
                 {"authorized_user", from_login},
                 {"external_account", from_federation},
                 {"external_account_authorized_user", from_workforce_login},
                 {"impersonated_service_account", from_impersonation}};
    const char *type = either(json_get_text(file, "type"), "");
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(type, types[i].name) == 0)
            return types[i].trade(file, scope, out, error);
    return fail(error, "Copse does not know the type \"%.80s\"", type);
}

bool google_token_from_file(const json_t *file, struct credentials *out, struct error *error) {
    return trade(file, STORAGE_SCOPE, out, error);
}
