#include "executor/store/aws_sso.h"

#include "common/files.h"
#include "executor/store/aws_profile.h"

#include <openssl/sha.h>

#define REFRESH_AHEAD_S (5 * 60)

/* The file is named after the session or, for a profile without one, the portal. */
static char *token_path(const char *name) {
    uint8_t digest[SHA_DIGEST_LENGTH];
    struct buffer path = {0};
    buffer_printf(&path, "%s/.aws/sso/cache/", either(setting("HOME"), ""));
    hex_append(&path,
               (struct bytes){SHA1((const uint8_t *)name, strlen(name), digest), sizeof(digest)});
    buffer_printf(&path, ".json");
    return buffer_text(&path);
}

static char *service_url(const char *variable, const char *host, const char *region) {
    const char *named = either(setting(variable), setting("AWS_ENDPOINT_URL"));
    return named ? copy_endpoint(named)
                 : xasprintf("https://%s.%s.%s", host, region, aws_domain(region));
}

/* Other programs share the file, and the old refresh token may no longer work for them. */
static void save_login(const char *path, const json_t *login) {
    struct buffer text = {0};
    struct error may_be_read_only;
    json_write(&text, login);
    file_replace(path, buffer_bytes(&text), &may_be_read_only);
    buffer_free(&text);
}

static bool refresh(json_t *login, const char *region, struct error *error) {
    char *service = service_url("AWS_ENDPOINT_URL_SSO_OIDC", "oidc", region);
    char *url = xasprintf("%s/token", service);
    json_t *reply =
        credentials_post_json(url,
                              json_pack("{ss sO* sO* sO}", "grantType", "refresh_token", "clientId",
                                        json_object_get(login, "clientId"), "clientSecret",
                                        json_object_get(login, "clientSecret"), "refreshToken",
                                        json_object_get(login, "refreshToken")),
                              NULL, error);
    bool ok = reply != NULL && (json_get_text(reply, "accessToken") != NULL ||
                                fail(error, "the reply has no accessToken"));
    if (ok) {
        char expiry[32];
        time_t expires = time(NULL) + (int32_t)json_get_int(reply, "expiresIn", 0);
        strftime(expiry, sizeof(expiry), "%FT%TZ", gmtime_r(&expires, &(struct tm){0}));
        json_object_update_new(login,
                               json_pack("{ss sO sO*}", "expiresAt", expiry, "accessToken",
                                         json_object_get(reply, "accessToken"), "refreshToken",
                                         json_object_get(reply, "refreshToken")));
    }
    json_decref(reply);
    free(service);
    free(url);
    return ok;
}

static json_t *read_login(const char *name, const char *region, struct error *error) {
    char *path = token_path(name);
    json_t *login = secret_file_read_json(path, error);
    time_t left = expiry_of(json_get_text(login, "expiresAt")) - time(NULL);
    if (login != NULL)
        error_set(error, ERROR_FAILED, "the login has expired");
    if (left < REFRESH_AHEAD_S && json_get_text(login, "refreshToken") != NULL &&
        refresh(login, region, error)) {
        save_login(path, login);
    } else if (left <= 0) {
        error_set(error, ERROR_FAILED, "%s; run `aws sso login` for the workers' user",
                  error->message);
        json_decref(login);
        login = NULL;
    }
    free(path);
    return login;
}

static bool fetch_role(const json_t *settings, const char *token, struct credentials *out,
                       struct error *error) {
    struct buffer query = {0};
    form_append(&query, "account_id", json_get_text(settings, "sso_account_id"));
    form_append(&query, "role_name", json_get_text(settings, "sso_role_name"));
    char *service =
        service_url("AWS_ENDPOINT_URL_SSO", "portal.sso", json_get_text(settings, "sso_region"));
    char *url = xasprintf("%s/federation/credentials?%s", service, buffer_text(&query));
    json_t *reply = credentials_request_json(
        url, &(struct request){.headers = {{"x-amz-sso_bearer_token", token}}}, error);
    const json_t *keys = json_object_get(reply, "roleCredentials");
    out->name = copy_if_set(json_get_text(keys, "accessKeyId"));
    out->secret = copy_if_set(json_get_text(keys, "secretAccessKey"));
    out->token = copy_if_set(json_get_text(keys, "sessionToken"));
    out->expires = json_get_int(keys, "expiration", 0) / 1000;
    bool ok = reply != NULL &&
              ((out->name && out->secret) || fail(error, "the reply has no roleCredentials"));
    json_decref(reply);
    buffer_free(&query);
    free(service);
    free(url);
    return ok;
}

static bool check_settings(const json_t *settings, struct error *error) {
    static const char *const needed[] = {"sso_start_url", "sso_region", "sso_account_id",
                                         "sso_role_name"};
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (json_get_text(settings, needed[i]) == NULL)
            return fail(error, "%s is in neither the profile nor its sso_session", needed[i]);
    return aws_region_is_valid(json_get_text(settings, "sso_region")) ||
           fail(error, "sso_region is not the name of an AWS region");
}

bool aws_sso_find(const json_t *profile, struct credentials *out, struct error *error) {
    const char *session = json_get_text(profile, "sso_session");
    json_t *settings = session ? aws_sso_session_read(session) : json_object(), *login = NULL;
    json_object_update_missing(settings, (json_t *)profile);
    bool ok = check_settings(settings, error) &&
              (login = read_login(either(session, json_get_text(settings, "sso_start_url")),
                                  json_get_text(settings, "sso_region"), error)) != NULL &&
              fetch_role(settings, json_get_text(login, "accessToken"), out, error);
    json_decref(login);
    json_decref(settings);
    return ok || fail_in(error, "SSO");
}
