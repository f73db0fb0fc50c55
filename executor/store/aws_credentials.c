/* Finds AWS credentials in the order that AWS's own clients do. Each source either fills in the
 * secret, leaves it NULL because it is not set up, or fails. */
#include "common/text.h"
#include "executor/store/aws_profile.h"
#include "executor/store/aws_sso.h"
#include "executor/store/credential_program.h"
#include "executor/store/credential_sources.h"

#include <arpa/inet.h>

#define ROLE_CHAIN_MAX 4

static bool set_keys(struct credentials *out, const char *name, const char *secret,
                     const char *token, const char *expiry, struct error *error) {
    out->name = copy_if_set(name);
    out->secret = copy_if_set(secret);
    out->token = copy_if_set(token);
    out->expires = expiry_of(expiry);
    return (out->name != NULL && out->secret != NULL) ||
           fail(error, "the access key's id or its secret is missing");
}

static bool set_keys_from_json(struct credentials *out, json_t *json, struct error *error) {
    bool ok =
        json != NULL &&
        set_keys(out, json_get_text(json, "AccessKeyId"), json_get_text(json, "SecretAccessKey"),
                 either(json_get_text(json, "Token"), json_get_text(json, "SessionToken")),
                 json_get_text(json, "Expiration"), error);
    json_decref(json);
    return ok;
}

struct role {
    const char *arn, *session, *external_id;
    const char *token_file;           /* a web identity, or else: */
    const struct credentials *source; /* who assumes the role */
};

static bool assume_role(const struct role *role, struct credentials *out, struct error *error) {
    struct buffer form = {0}, token = {0};
    bool by_token = role->token_file != NULL;
    bool ok = !by_token || token_file_read(role->token_file, &token, error);
    form_append(&form, "Action", by_token ? "AssumeRoleWithWebIdentity" : "AssumeRole");
    form_append(&form, "Version", "2011-06-15");
    form_append(&form, "RoleArn", role->arn);
    form_append(&form, "RoleSessionName", either(role->session, "copse"));
    form_append(&form, "ExternalId", role->external_id);
    form_append(&form, "WebIdentityToken", by_token ? buffer_text(&token) : NULL);
    char *url = xasprintf("https://sts.%s.%s/", out->region, aws_domain(out->region));
    const char *named = either(setting("AWS_ENDPOINT_URL_STS"), setting("AWS_ENDPOINT_URL"));
    struct request request = {.method = "POST",
                              .headers = {{"Content-Type", "application/x-www-form-urlencoded"}},
                              .body = buffer_bytes(&form),
                              .xml_root = by_token ? "AssumeRoleWithWebIdentityResponse"
                                                   : "AssumeRoleResponse",
                              .sts_credentials = role->source,
                              .sts_region = out->region};
    ok = ok && credentials_request(either(named, url), &request, error);
    const struct xml *keys = request.reply.xml;
    ok = ok && set_keys(out, xml_text(keys, "AccessKeyId"), xml_text(keys, "SecretAccessKey"),
                        xml_text(keys, "SessionToken"), xml_text(keys, "Expiration"), error);
    reply_free(&request.reply);
    buffer_free(&form);
    buffer_free(&token);
    free(url);
    return ok;
}

static void set_origin(struct credentials *out, char *origin) {
    free(out->origin);
    out->origin = origin;
}

static bool from_environment(struct credentials *out, struct error *error) {
    if (setting("AWS_ACCESS_KEY_ID") == NULL)
        return true;
    set_origin(out, xstrdup("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
    return set_keys(out, setting("AWS_ACCESS_KEY_ID"), setting("AWS_SECRET_ACCESS_KEY"),
                    setting("AWS_SESSION_TOKEN"), NULL, error);
}

static bool from_web_identity(struct credentials *out, struct error *error) {
    struct role role = {.arn = setting("AWS_ROLE_ARN"),
                        .session = setting("AWS_ROLE_SESSION_NAME"),
                        .token_file = setting("AWS_WEB_IDENTITY_TOKEN_FILE")};
    if (role.token_file == NULL)
        return true;
    set_origin(out, xasprintf("the web identity in %s", role.token_file));
    return role.arn != NULL ? assume_role(&role, out, error)
                            : fail(error, "AWS_ROLE_ARN is not set");
}

static bool from_container(struct credentials *out, struct error *error);
static bool from_instance(struct credentials *out, struct error *error);
static bool from_named_profile(const char *name, int depth, struct credentials *out,
                               struct error *error);

static bool from_process(const char *command, struct credentials *out, struct error *error) {
    json_t *keys = credential_program_run(command, NULL, 2 * transfer_timeout_ms(), error);
    bool is_known = keys == NULL || json_get_int(keys, "Version", 0) == 1;
    bool ok = set_keys_from_json(out, keys, error) &&
              (is_known || fail(error, "what its program prints is not of Version 1"));
    return ok || fail_in(error, "credential_process");
}

static bool from_profile_keys(const json_t *profile, struct credentials *out, struct error *error) {
    if (json_object_get(profile, "aws_access_key_id") != NULL)
        return set_keys(out, json_get_text(profile, "aws_access_key_id"),
                        json_get_text(profile, "aws_secret_access_key"),
                        json_get_text(profile, "aws_session_token"), NULL, error);
    bool has_process = json_object_get(profile, "credential_process") != NULL;
    bool has_session = json_object_get(profile, "sso_session") != NULL ||
                       json_object_get(profile, "sso_start_url") != NULL;
    /* Tools that wrap SSO leave its settings beside their program. */
    if (has_session && (!has_process || json_object_get(profile, "sso_role_name") != NULL))
        return aws_sso_find(profile, out, error);
    if (has_process)
        return from_process(json_get_text(profile, "credential_process"), out, error);
    return json_object_get(profile, "login_session") == NULL ||
           fail(error, "Copse cannot use login_session itself; use another profile with "
                       "credential_process = aws configure export-credentials --profile NAME");
}

static bool from_profile_role(const char *name, const json_t *profile, int depth,
                              struct credentials *out, struct error *error) {
    struct role role = {
        json_get_text(profile, "role_arn"), json_get_text(profile, "role_session_name"),
        json_get_text(profile, "external_id"), json_get_text(profile, "web_identity_token_file")};
    if (role.token_file != NULL)
        return assume_role(&role, out, error);
    const char *parent = json_get_text(profile, "source_profile");
    const char *kind = either(json_get_text(profile, "credential_source"), "");
    struct credentials source = {.are_needed = true, .region = xstrdup(out->region)};
    bool ok = true;
    if (parent != NULL)
        ok = strcmp(parent, name) == 0 ? from_profile_keys(profile, &source, error)
                                       : from_named_profile(parent, depth + 1, &source, error);
    else if (strcmp(kind, "Environment") == 0)
        ok = from_environment(&source, error);
    else if (strcmp(kind, "EcsContainer") == 0)
        ok = from_container(&source, error);
    else if (strcmp(kind, "Ec2InstanceMetadata") == 0)
        ok = from_instance(&source, error);
    role.source = &source;
    ok = ok && (source.secret != NULL || fail(error, "its role has no source with credentials")) &&
         assume_role(&role, out, error);
    credentials_free(&source);
    return ok;
}

static bool from_named_profile(const char *name, int depth, struct credentials *out,
                               struct error *error) {
    if (depth > ROLE_CHAIN_MAX)
        return fail(error, "more than %d profiles name each other as the source", ROLE_CHAIN_MAX);
    json_t *profile = aws_profile_read(name);
    bool ok;
    if (json_object_size(profile) == 0 && strcmp(name, "default") != 0)
        ok = fail(error, "there is no profile \"%s\" in the config or credentials file", name);
    else if (json_object_get(profile, "role_arn") != NULL)
        ok = from_profile_role(name, profile, depth, out, error);
    else
        ok = from_profile_keys(profile, out, error);
    json_decref(profile);
    return ok;
}

static const char *profile_name(void) {
    return either(setting("AWS_PROFILE"), "default");
}

static bool from_profile(struct credentials *out, struct error *error) {
    set_origin(out, xasprintf("the AWS profile \"%s\"", profile_name()));
    return from_named_profile(profile_name(), 0, out, error);
}

/* The token and the keys may travel in the clear only where they cannot leave the machine. */
static bool is_safe_container_url(const char *url) {
    static const char *const hosts[] = {"localhost", "[::1]", "169.254.170.2", "169.254.170.23",
                                        "[fd00:ec2::23]"};
    CURLU *parts = curl_url();
    char *host = NULL;
    bool safe = text_starts_with(url, "https://");
    if (curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK &&
        curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK) {
        struct in_addr address;
        safe |= inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == 127;
        for (size_t i = 0; i < COUNT_OF(hosts); i++)
            safe |= strcmp(host, hosts[i]) == 0;
    }
    curl_free(host);
    curl_url_cleanup(parts);
    return safe;
}

static bool from_container(struct credentials *out, struct error *error) {
    const char *relative = setting("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *full = setting("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    const char *token_file = setting("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    if (relative == NULL && full == NULL)
        return true;
    set_origin(out, xstrdup("the container's credential endpoint"));
    char *url = relative != NULL ? xasprintf("http://169.254.170.2%s", relative) : xstrdup(full);
    struct buffer token = {0};
    bool ok = (is_safe_container_url(url) ||
               fail(error, "over plain HTTP it must be on loopback or at AWS's own address")) &&
              (token_file == NULL || token_file_read(token_file, &token, error));
    const char *authorization =
        token_file != NULL ? buffer_text(&token) : setting("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    struct request request = {.headers = {{"Authorization", authorization}},
                              .is_link_local = true,
                              .awaits_server = true};
    ok = ok && set_keys_from_json(out, credentials_request_json(url, &request, error), error);
    buffer_free(&token);
    free(url);
    return ok;
}

static bool from_instance_role(const char *base, const char *token, struct credentials *out,
                               struct error *error) {
    char *roles_url = xasprintf("%s/latest/meta-data/iam/security-credentials/", base);
    struct request roles = {.headers = {{"x-aws-ec2-metadata-token", token}},
                            .is_link_local = true,
                            .awaits_server = true};
    struct request keys = roles;
    bool ok = credentials_request(roles_url, &roles, error);
    set_origin(out, xstrdup("the instance's role"));
    if (ok) {
        char *names = buffer_text(&roles.reply.body);
        char *url = xasprintf("%s%.*s", roles_url, (int)strcspn(names, "\r\n"), names);
        ok = set_keys_from_json(out, credentials_request_json(url, &keys, error), error);
        free(url);
    } else if ((ok = roles.reply.status == 404)) {
        set_origin(out, xstrdup("none, as the instance has no role"));
    }
    reply_free(&roles.reply);
    free(roles_url);
    return ok;
}

static bool from_instance(struct credentials *out, struct error *error) {
    set_origin(out, xstrdup("none, as the worker has no AWS_ACCESS_KEY_ID, profile or role"));
    if (strcasecmp(either(setting("AWS_EC2_METADATA_DISABLED"), ""), "true") == 0)
        return true;
    const char *named = setting("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    bool is_expected = named != NULL || machine_is_made_by("sys_vendor", "Amazon EC2"), ok = true;
    char *base = copy_endpoint(either(named, "http://169.254.169.254"));
    char *url = xasprintf("%s/latest/api/token", base);
    struct request token = {.method = "PUT",
                            .headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "300"}}};
    if (metadata_request(url, &token, is_expected, out, error))
        ok = from_instance_role(base, buffer_text(&token.reply.body), out, error);
    else if (is_expected || token.reply.status != 0)
        set_origin(out, xasprintf("none from the instance's metadata server: %s", error->message));
    reply_free(&token.reply);
    free(base);
    free(url);
    return ok;
}

bool aws_find(struct credentials *out, struct error *error) {
    json_t *profile = aws_profile_read(profile_name());
    const char *region = either(setting("AWS_REGION"), setting("AWS_DEFAULT_REGION"));
    const char *endpoint = either(setting("AWS_ENDPOINT_URL_S3"), setting("AWS_ENDPOINT_URL"));
    out->region = xstrdup(either(either(region, json_get_text(profile, "region")), "us-east-1"));
    out->endpoint = copy_endpoint(either(endpoint, json_get_text(profile, "endpoint_url")));
    json_decref(profile);
    if (!aws_region_is_valid(out->region))
        return fail(error, "\"%s\" is not the name of an AWS region", out->region);

    static bool (*const sources[])(struct credentials *, struct error *) = {
        from_environment, from_web_identity, from_profile, from_container, from_instance};
    for (size_t i = 0; i < COUNT_OF(sources) && out->secret == NULL; i++)
        if (!sources[i](out, error))
            return fail_in(error, "credentials from %s", out->origin);
    return true;
}
