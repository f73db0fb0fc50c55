/* In federation, a token of another provider says who the worker is. */
#include "executor/store/google_files.h"

#include "common/files.h"
#include "common/sha256.h"
#include "common/text.h"
#include "executor/store/credential_program.h"

#include <openssl/hmac.h>

#define TOKEN_BYTES_MAX (1 << 20)
#define AWS_IDENTITY_QUERY "Action=GetCallerIdentity&Version=2011-06-15"

/* `text` is the token, or JSON that holds it. */
static bool take_formatted(const json_t *source, struct buffer *text, struct buffer *out,
                           struct error *error) {
    const json_t *format = json_object_get(source, "format");
    if (strcmp(either(json_get_text(format, "type"), "text"), "json") != 0) {
        buffer_append(out, text->data, strcspn(buffer_text(text), "\r\n"));
        return true;
    }
    const char *field = either(json_get_text(format, "subject_token_field_name"), "");
    json_t *json = json_from_bytes(buffer_bytes(text), error);
    buffer_printf(out, "%s", either(json_get_text(json, field), ""));
    json_decref(json);
    return out->size > 0 || fail(error, "it gives no JSON with the member \"%.80s\"", field);
}

static bool from_file(const json_t *source, struct buffer *out, struct error *error) {
    struct buffer text = {0};
    bool ok = file_read(json_get_text(source, "file"), TOKEN_BYTES_MAX, &text, error) &&
              take_formatted(source, &text, out, error);
    buffer_free(&text);
    return ok;
}

static bool from_url(const json_t *source, struct buffer *out, struct error *error) {
    const char *url = json_get_text(source, "url"), *name;
    json_t *headers = json_object_get(source, "headers"), *value;
    if (json_object_size(headers) > REQUEST_HEADERS_MAX)
        return fail(error, "it has more than %d headers", REQUEST_HEADERS_MAX);
    struct request request = {.is_link_local = text_starts_with(url, "http://169.254.")};
    struct pair *header = request.headers;
    json_object_foreach (headers, name, value)
        *header++ = (struct pair){name, json_string_value(value)};
    bool ok = credentials_request(url, &request, error) &&
              take_formatted(source, &request.reply.body, out, error);
    reply_free(&request.reply);
    return ok;
}

static json_t *program_variables(const json_t *file, const json_t *program) {
    const char *url = either(json_get_text(file, "service_account_impersonation_url"), "");
    const char *account = strrchr(url, '/');
    return json_pack("{ss ss* ss* ss* so*}", "GOOGLE_EXTERNAL_ACCOUNT_INTERACTIVE", "0",
                     "GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE", json_get_text(file, "audience"),
                     "GOOGLE_EXTERNAL_ACCOUNT_TOKEN_TYPE",
                     json_get_text(file, "subject_token_type"),
                     "GOOGLE_EXTERNAL_ACCOUNT_OUTPUT_FILE", json_get_text(program, "output_file"),
                     "GOOGLE_EXTERNAL_ACCOUNT_IMPERSONATED_EMAIL",
                     account ? json_stringn(account + 1, strcspn(account + 1, ":")) : NULL);
}

static bool from_program(const json_t *file, const json_t *program, struct buffer *out,
                         struct error *error) {
    if (strcmp(either(setting("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"), ""), "1") != 0)
        return fail(error,
                    "to let it run a program, set GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1");
    json_t *variables = program_variables(file, program);
    json_t *answer =
        credential_program_run(either(json_get_text(program, "command"), "false"), variables,
                               json_get_int(program, "timeout_millis", 30000), error);
    const char *token =
        either(json_get_text(answer, "id_token"), json_get_text(answer, "saml_response"));
    bool ok = answer != NULL && ((json_get_bool(answer, "success") && token != NULL) ||
                                 fail(error, "its program gives no token: %.300s",
                                      either(json_get_text(answer, "message"), "")));
    buffer_printf(out, "%s", ok ? token : "");
    json_decref(answer);
    json_decref(variables);
    return ok;
}

/* Version 4 of AWS's signatures. libcurl signs only what it sends, and this request goes to Google,
 * which passes it on. `headers` is in the order of the names. */
static char *aws_authorization(const struct credentials *keys, const char *region,
                               const char *stamp, const struct pair *headers, size_t count) {
    struct buffer request = {0}, names = {0}, value = {0};
    buffer_printf(&request, "POST\n/\n" AWS_IDENTITY_QUERY "\n");
    for (size_t i = 0; i < count; i++) {
        if (headers[i].value == NULL)
            continue;
        buffer_printf(&request, "%s:%s\n", headers[i].name, headers[i].value);
        buffer_printf(&names, "%s%s", i > 0 ? ";" : "", headers[i].name);
    }
    buffer_printf(&request, "\n%s\n%s", buffer_text(&names), sha256_of(bytes_of_text("")).text);
    char *day = xstrndup(stamp, 8), *scope = xasprintf("%s/%s/sts/aws4_request", day, region);
    char *signed_text = xasprintf("AWS4-HMAC-SHA256\n%s\n%s\n%s", stamp, scope,
                                  sha256_of(buffer_bytes(&request)).text);
    const char *steps[] = {day, region, "sts", "aws4_request", signed_text};
    struct buffer key = {0};
    buffer_printf(&key, "AWS4%s", keys->secret);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        uint8_t digest[32];
        HMAC(EVP_sha256(), key.data, (int)key.size, (const uint8_t *)steps[i], strlen(steps[i]),
             digest, NULL);
        key.size = 0;
        buffer_append(&key, digest, sizeof(digest));
    }
    buffer_printf(&value,
                  "AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=", keys->name,
                  scope, buffer_text(&names));
    hex_append(&value, buffer_bytes(&key));
    buffer_free(&request);
    buffer_free(&names);
    buffer_free(&key);
    free(signed_text);
    free(scope);
    free(day);
    return buffer_text(&value);
}

static void describe_aws_request(const struct credentials *keys, const char *audience,
                                 struct buffer *out) {
    char stamp[20];
    strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ",
             gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    char *host = xasprintf("sts.%s.%s", keys->region, aws_domain(keys->region));
    struct pair headers[] = {{"host", host},
                             {"x-amz-date", stamp},
                             {"x-amz-security-token", keys->token},
                             {"x-goog-cloud-target-resource", audience}};
    char *authorization = aws_authorization(keys, keys->region, stamp, headers, COUNT_OF(headers));
    json_t *list = json_pack("[{ss ss}]", "key", "Authorization", "value", authorization);
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        if (headers[i].value != NULL)
            json_array_append_new(
                list, json_pack("{ss ss}", "key", headers[i].name, "value", headers[i].value));
    json_t *request =
        json_pack("{so ss so}", "url", json_sprintf("https://%s?" AWS_IDENTITY_QUERY, host),
                  "method", "POST", "headers", list);
    struct buffer text = {0};
    json_write(&text, request);
    url_append_escaped(out, buffer_text(&text), "/");
    buffer_free(&text);
    json_decref(request);
    free(authorization);
    free(host);
}

/* The token is a signed question to AWS about who has signed it. */
static bool from_aws(const json_t *file, struct buffer *out, struct error *error) {
    struct credentials keys = {.are_needed = true};
    bool ok = aws_find(&keys, error) &&
              (keys.secret != NULL || fail(error, "AWS's credentials are %s", keys.origin));
    if (ok)
        describe_aws_request(&keys, json_get_text(file, "audience"), out);
    credentials_free(&keys);
    return ok;
}

bool google_subject_token(const json_t *file, struct buffer *out, struct error *error) {
    const json_t *source = json_object_get(file, "credential_source");
    if (strcmp(either(json_get_text(source, "environment_id"), ""), "aws1") == 0)
        return from_aws(file, out, error);
    if (json_object_get(source, "executable") != NULL)
        return from_program(file, json_object_get(source, "executable"), out, error);
    if (json_get_text(source, "file") != NULL)
        return from_file(source, out, error);
    if (json_get_text(source, "url") != NULL)
        return from_url(source, out, error);
    return fail(error, "Copse knows a file, a url, an executable and AWS, but not this");
}
