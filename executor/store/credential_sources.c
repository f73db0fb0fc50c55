#include "executor/store/credential_sources.h"

#include "common/files.h"
#include "common/text.h"

#include <openssl/evp.h>

#define SECRET_FILE_BYTES_MAX (1 << 20)

bool credentials_request(const char *url, struct request *request, struct error *error) {
    struct location location = {.service = SERVICE_HTTP, .url = (char *)url};
    request->location = &location;
    bool ok = request_send(request, error);
    request->location = NULL;
    return ok;
}

/* jansson's own message would quote the text. */
static json_t *parse_secret(struct bytes text, const char *what, struct error *error) {
    json_t *json = json_from_bytes(text, error);
    if (json == NULL)
        error_set(error, ERROR_FAILED, "%s is not JSON", what);
    return json;
}

json_t *reply_take_json(struct reply *reply, struct error *error) {
    json_t *json = parse_secret(buffer_bytes(&reply->body), "the reply", error);
    reply_free(reply);
    return json;
}

json_t *credentials_request_json(const char *url, struct request *request, struct error *error) {
    if (credentials_request(url, request, error))
        return reply_take_json(&request->reply, error);
    reply_free(&request->reply);
    return NULL;
}

json_t *credentials_post_json(const char *url, json_t *body, const char *bearer,
                              struct error *error) {
    struct buffer text = {0};
    json_write(&text, body);
    char *authorization = bearer ? xasprintf("Bearer %s", bearer) : NULL;
    struct request request = {
        .method = "POST",
        .headers = {{"Content-Type", "application/json"}, {"Authorization", authorization}},
        .body = buffer_bytes(&text)};
    json_t *reply = credentials_request_json(url, &request, error);
    free(authorization);
    buffer_free(&text);
    json_decref(body);
    return reply;
}

/* Azure's managed identities give numbers as text. */
static int64_t seconds_in(const json_t *reply, const char *key, int64_t absent) {
    int64_t seconds;
    const char *text = json_get_text(reply, key);
    return text && text_to_integer(text, &seconds) ? seconds : json_get_int(reply, key, absent);
}

bool credentials_take_token(struct credentials *out, json_t *reply, struct error *error) {
    if (reply == NULL)
        return false;
    free(out->token);
    out->token = copy_if_set(json_get_text(reply, "access_token"));
    out->expires = seconds_in(reply, "expires_on",
                              time(NULL) + (int32_t)seconds_in(reply, "expires_in", 3600));
    json_decref(reply);
    return out->token != NULL || fail(error, "the reply has no access_token");
}

bool metadata_request(const char *url, struct request *request, bool is_expected,
                      const struct credentials *wanted, struct error *error) {
    request->is_link_local = request->is_probe = true;
    if (credentials_request(url, request, error))
        return true;
    if (!wanted->are_needed || (!is_expected && request->reply.status == 0))
        return false;
    request->is_probe = false;
    request->awaits_server = true;
    return credentials_request(url, request, error);
}

bool machine_is_made_by(const char *field, const char *maker) {
    char *path = xasprintf("/sys/class/dmi/id/%s", field);
    struct buffer text = {0};
    struct error absent;
    bool is_so =
        token_file_read(path, &text, &absent) && text_starts_with(buffer_text(&text), maker);
    buffer_free(&text);
    free(path);
    return is_so;
}

bool token_file_read(const char *path, struct buffer *token, struct error *error) {
    if (!file_read(path, SECRET_FILE_BYTES_MAX, token, error))
        return false;
    token->size = strcspn(buffer_text(token), "\r\n");
    return true;
}

json_t *secret_file_read_json(const char *path, struct error *error) {
    struct buffer text = {0};
    json_t *json = file_read(path, SECRET_FILE_BYTES_MAX, &text, error)
                       ? parse_secret(buffer_bytes(&text), "it", error)
                       : NULL;
    buffer_free(&text);
    return json;
}

void form_append(struct buffer *form, const char *name, const char *value) {
    if (value == NULL)
        return;
    buffer_printf(form, "%s%s=", form->size > 0 ? "&" : "", name);
    url_append_escaped(form, value, "");
}

void base64_append(struct buffer *out, struct bytes bytes) {
    uint8_t *text = buffer_reserve(out, bytes.size / 3 * 4 + 5);
    out->size += (size_t)EVP_EncodeBlock(text, bytes.data, (int)bytes.size);
}

void hex_append(struct buffer *out, struct bytes bytes) {
    for (size_t i = 0; i < bytes.size; i++)
        buffer_printf(out, "%02x", bytes.data[i]);
}

time_t expiry_of(const char *text) {
    struct tm when = {0}, zone = {0};
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &when) : NULL;
    if (rest == NULL)
        return 0;
    strptime(rest + strspn(rest, ".0123456789"), "%z", &zone);
    return timegm(&when) - zone.tm_gmtoff;
}

char *copy_if_set(const char *text) {
    return text != NULL && *text != '\0' ? xstrdup(text) : NULL;
}

char *copy_endpoint(const char *url) {
    size_t size = url != NULL ? strlen(url) : 0;
    while (size > 0 && url[size - 1] == '/')
        size--;
    return size > 0 ? xstrndup(url, size) : NULL;
}
