/* Azure Blob Storage: connection strings, Shared Key, shared access signatures and tokens. */
#include "common/text.h"
#include "executor/store/credential_sources.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#define API_VERSION "2021-12-02"
#define NO_ACCOUNT                                                                                 \
    "no storage account is named: set AZURE_STORAGE_ACCOUNT, or "                                  \
    "AZURE_STORAGE_CONNECTION_STRING with an AccountName, on the workers"

static char *connection_field(const char *connection, const char *name) {
    size_t size = strlen(name);
    for (const char *field = connection; *field != '\0'; field += strcspn(field, ";")) {
        field += strspn(field, "; \t\r\n");
        if (strncasecmp(field, name, size) == 0 && field[size] == '=')
            return xstrndup(field + size + 1, strcspn(field + size + 1, ";\r\n"));
    }
    return NULL;
}

static void set_endpoint(struct credentials *out, const char *protocol, const char *suffix) {
    if (out->endpoint == NULL && out->name != NULL)
        out->endpoint = xasprintf("%s://%s.blob.%s", protocol != NULL ? protocol : "https",
                                  out->name, suffix != NULL ? suffix : "core.windows.net");
}

static void from_connection_string(const char *connection, struct credentials *out) {
    char *endpoint = connection_field(connection, "BlobEndpoint");
    char *protocol = connection_field(connection, "DefaultEndpointsProtocol");
    char *suffix = connection_field(connection, "EndpointSuffix");
    out->origin = xstrdup("AZURE_STORAGE_CONNECTION_STRING");
    out->name = connection_field(connection, "AccountName");
    out->secret = connection_field(connection, "AccountKey");
    out->token = connection_field(connection, "SharedAccessSignature");
    out->endpoint = copy_endpoint(endpoint);
    set_endpoint(out, protocol, suffix);
    free(endpoint);
    free(protocol);
    free(suffix);
}

bool azure_find(struct credentials *out, struct error *error) {
    if (setting("AZURE_STORAGE_CONNECTION_STRING") != NULL) {
        from_connection_string(setting("AZURE_STORAGE_CONNECTION_STRING"), out);
    } else {
        out->name = copy_if_set(setting("AZURE_STORAGE_ACCOUNT"));
        out->secret = copy_if_set(setting("AZURE_STORAGE_KEY"));
        out->token = copy_if_set(setting("AZURE_STORAGE_SAS_TOKEN"));
        out->endpoint = copy_endpoint(setting("AZURE_STORAGE_SERVICE_ENDPOINT"));
        if (out->secret != NULL || out->token != NULL)
            out->origin = xstrdup(out->secret ? "AZURE_STORAGE_KEY" : "AZURE_STORAGE_SAS_TOKEN");
        set_endpoint(out, NULL, NULL);
    }
    if (out->secret != NULL && out->name == NULL)
        return fail(error, NO_ACCOUNT);
    return out->secret != NULL || out->token != NULL || azure_find_identity(out, error);
}

static void append_string_to_sign(struct buffer *out, struct transfer *transfer,
                                  const char *account) {
    const struct request *request = transfer->request;
    buffer_printf(out, "%s\n\n\n", request->method != NULL ? request->method : "GET");
    if (request->body.size > 0)
        buffer_printf(out, "%zu", request->body.size);
    buffer_printf(out, "\n\n%s\n\n\n%s\n\n\n%s\n", transfer_header(transfer, "Content-Type"),
                  transfer_header(transfer, "If-Match"), transfer_header(transfer, "Range"));
    static const char *const sorted[] = {"x-ms-blob-type", "x-ms-date", "x-ms-version"};
    for (size_t i = 0; i < COUNT_OF(sorted); i++)
        if (*transfer_header(transfer, sorted[i]) != '\0')
            buffer_printf(out, "%s:%s\n", sorted[i], transfer_header(transfer, sorted[i]));
    const char *url = buffer_text(&transfer->url), *host = strstr(url, "://");
    const char *path = strchrnul(host != NULL ? host + 3 : url, '/');
    buffer_printf(out, "/%s%.*s", account, (int)strcspn(path, "?"), path);
    for (size_t i = 0; i < QUERY_FIELDS_MAX; i++)
        if (request->query[i].value != NULL)
            buffer_printf(out, "\n%s:%s", request->query[i].name, request->query[i].value);
}

static bool sign(struct transfer *transfer, const struct credentials *credentials,
                 struct error *error) {
    uint8_t key[384], digest[32];
    size_t encoded = strlen(credentials->secret);
    int size = encoded <= sizeof(key) / 3 * 4
                   ? EVP_DecodeBlock(key, (const uint8_t *)credentials->secret, (int)encoded)
                   : -1;
    if (size <= 0)
        return fail(error, "the account key in %s is not base64", credentials->origin);
    size -= text_ends_with(credentials->secret, "=") + text_ends_with(credentials->secret, "==");
    struct buffer text = {0}, value = {0};
    append_string_to_sign(&text, transfer, credentials->name);
    HMAC(EVP_sha256(), key, size, text.data, text.size, digest, NULL);
    buffer_printf(&value, "SharedKey %s:", credentials->name);
    base64_append(&value, (struct bytes){digest, sizeof(digest)});
    transfer_add_header(transfer, "Authorization", buffer_text(&value));
    buffer_free(&text);
    buffer_free(&value);
    return true;
}

/* The worker's endpoint, key and SAS are for its own account. A token is good for any. */
static bool append_endpoint(struct transfer *transfer, const struct credentials *credentials,
                            struct error *error) {
    const struct location *location = transfer->request->location;
    bool is_other = location->account != NULL && credentials->name != NULL &&
                    strcmp(location->account, credentials->name) != 0;
    if (is_other && !transfer->is_anonymous && !credentials->is_bearer && *location->query == '\0')
        return fail(error, "%s is of the account %s, but %s is for %s",
                    url_shown(location->url).text, location->account, credentials->origin,
                    credentials->name);
    if (credentials->endpoint != NULL && !is_other)
        buffer_printf(&transfer->url, "%s", credentials->endpoint);
    else if (location->account != NULL)
        buffer_printf(&transfer->url, "https://%s.blob.%s", location->account, location->cloud);
    return transfer->url.size > 0 || fail(error, NO_ACCOUNT);
}

bool azure_address(struct transfer *transfer, const struct credentials *credentials,
                   struct error *error) {
    const struct location *location = transfer->request->location;
    if (!append_endpoint(transfer, credentials, error))
        return false;
    buffer_printf(&transfer->url, "/%s", location->bucket);
    transfer_append_target(transfer);
    char date[40];
    time_t now = time(NULL);
    strftime(date, sizeof(date), "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &(struct tm){0}));
    transfer_add_header(transfer, "If-Match", transfer->request->etag);
    transfer_add_header(transfer, "x-ms-date", date);
    transfer_add_header(transfer, "x-ms-version", API_VERSION);

    const char *signature = credentials->token;
    if (*location->query != '\0') {
        signature = location->query;
        snprintf(transfer->origin, sizeof(transfer->origin), "the URL's signature");
        transfer->is_anonymous = false;
    } else if (credentials->is_bearer) {
        transfer_add_bearer(transfer, credentials->token);
        return true;
    } else if (credentials->secret != NULL) {
        return sign(transfer, credentials, error);
    }
    if (signature != NULL)
        buffer_printf(&transfer->url, "%c%s", strchr(buffer_text(&transfer->url), '?') ? '&' : '?',
                      signature + (*signature == '?'));
    return true;
}
