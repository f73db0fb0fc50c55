#include "executor/store/transfer.h"

#include "common/clock.h"
#include "common/text.h"
#include "common/version.h"

#include <inttypes.h>
#include <pthread.h>
#include <unistd.h>

#define REPLY_BYTES_MAX (64 << 20)
#define ERROR_REPLY_BYTES_MAX (64 << 10)
#define REDIRECTS_MAX 8L
#define CONNECT_TIMEOUT_MS 5000L
#define PROBE_TIMEOUT_MS 1000L

/* A handle keeps its connections open, so handles are used again. */
static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(CURL *) idle_handles;

static CURL *take_handle(void) {
    pthread_mutex_lock(&idle_lock);
    CURL *curl = idle_handles.count > 0 ? array_pop(&idle_handles) : curl_easy_init();
    pthread_mutex_unlock(&idle_lock);
    return curl;
}

static void return_handle(CURL *curl) {
    curl_easy_reset(curl);
    pthread_mutex_lock(&idle_lock);
    array_push(&idle_handles, curl);
    pthread_mutex_unlock(&idle_lock);
}

uint64_t transfer_timeout_ms(void) {
    const char *text = setting("COPSE_STORE_TIMEOUT");
    uint64_t ms;
    return text != NULL && text_to_duration_ms(text, &ms) && ms > 0 ? ms : 30000;
}

void transfer_add_header(struct transfer *transfer, const char *name, const char *value) {
    if (value == NULL)
        return;
    /* A value stays one header, whatever file or reply it came from. */
    char *line = xasprintf("%s: %.*s", name, (int)strcspn(value, "\r\n"), value);
    transfer->headers = curl_slist_append(transfer->headers, line);
    free(line);
}

void transfer_add_bearer(struct transfer *transfer, const char *token) {
    char *bearer = xasprintf("Bearer %s", token);
    transfer_add_header(transfer, "Authorization", bearer);
    free(bearer);
}

const char *transfer_header(const struct transfer *transfer, const char *name) {
    size_t size = strlen(name);
    for (const struct curl_slist *line = transfer->headers; line != NULL; line = line->next)
        if (strncmp(line->data, name, size) == 0 && line->data[size] == ':')
            return line->data + size + 2;
    return "";
}

void transfer_append_target(struct transfer *transfer) {
    const struct request *request = transfer->request;
    struct buffer *url = &transfer->url;
    if (!request->on_bucket) {
        buffer_printf(url, "/");
        url_append_escaped(url, request->location->key, "/");
    }
    char joint = '?';
    for (size_t i = 0; i < QUERY_FIELDS_MAX; i++) {
        if (request->query[i].value == NULL)
            continue;
        buffer_printf(url, "%c%s=", joint, request->query[i].name);
        url_append_escaped(url, request->query[i].value, "");
        joint = '&';
    }
}

static const char *header(CURL *curl, const char *name) {
    struct curl_header *found;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value
                                                                                  : "";
}

static bool is_success(const struct reply *reply) {
    return reply->status / 100 == 2;
}

static void read_headers(CURL *curl, struct reply *reply) {
    curl_off_t length = -1, wait_s = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    curl_easy_getinfo(curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &wait_s);
    reply->retry_after_ms = (uint32_t)(wait_s < 60 ? wait_s : 60) * 1000;
    reply->object_size = reply->status == 200 && length >= 0 ? (uint64_t)length : SIZE_UNKNOWN;
    long version = 0;
    curl_easy_getinfo(curl, CURLINFO_HTTP_VERSION, &version);
    reply->marks_its_end = length >= 0 || version >= CURL_HTTP_VERSION_2_0 ||
                           strcasestr(header(curl, "Transfer-Encoding"), "chunked") != NULL;
    if (reply->status == 206) {
        const char *range = header(curl, "Content-Range"), *total = strchr(range, '/');
        int64_t size;
        reply->first_byte =
            text_starts_with(range, "bytes ") ? strtoull(range + 6, NULL, 10) : SIZE_UNKNOWN;
        if (total != NULL && text_to_integer(total + 1, &size) && size >= 0)
            reply->object_size = (uint64_t)size;
    }
    snprintf(reply->etag, sizeof(reply->etag), "%s", header(curl, "ETag"));
    snprintf(reply->generation, sizeof(reply->generation), "%s", header(curl, "x-goog-generation"));
    snprintf(reply->region, sizeof(reply->region), "%s", header(curl, "x-amz-bucket-region"));
    snprintf(reply->code, sizeof(reply->code), "%s", header(curl, "x-ms-error-code"));
}

static void begin_reply(struct transfer *transfer) {
    struct request *request = transfer->request;
    transfer->began = true;
    read_headers(transfer->curl, &request->reply);
    if (request->stream != NULL && is_success(&request->reply))
        transfer->refused = !request->stream->begin(request, transfer->error);
}

static bool take_bytes(struct request *request, struct bytes bytes, struct error *error) {
    struct reply *reply = &request->reply;
    if (request->stream != NULL && is_success(reply))
        return request->stream->consume(request, bytes, error);
    buffer_append(&reply->body, bytes.data, bytes.size);
    return reply->body.size <= REPLY_BYTES_MAX ||
           fail(error, "the reply is larger than %s", format_bytes(REPLY_BYTES_MAX).text);
}

static size_t on_body(char *data, size_t one, size_t size, void *context) {
    (void)one;
    struct transfer *transfer = context;
    struct request *request = transfer->request;
    if (!transfer->began)
        begin_reply(transfer);
    if (transfer->refused || request->satisfied ||
        (!is_success(&request->reply) && request->reply.body.size > ERROR_REPLY_BYTES_MAX))
        return CURL_WRITEFUNC_ERROR;
    transfer->refused =
        !take_bytes(request, (struct bytes){(uint8_t *)data, size}, transfer->error);
    return transfer->refused ? CURL_WRITEFUNC_ERROR : size;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent) {
    (void)to_send;
    struct transfer *transfer = context;
    if (got + sent != transfer->moved) {
        transfer->moved = got + sent;
        transfer->moved_ms = clock_ms();
    }
    transfer->stalled = clock_ms() - transfer->moved_ms > transfer_timeout_ms();
    /* Giving up closes the connection, which a reply that is all here has no need to. */
    const struct request *request = transfer->request;
    return transfer->stalled ||
           (request->cancelled != NULL && *request->cancelled && (got == 0 || got != to_get));
}

/* libcurl reads none of these variables itself, and knows only the bundle it was built with. */
static void set_authorities(CURL *curl, bool is_aws) {
    const char *const bundles[] = {is_aws ? setting("AWS_CA_BUNDLE") : NULL,
                                   setting("CURL_CA_BUNDLE"), setting("SSL_CERT_FILE")};
    const char *bundle = NULL;
    for (size_t i = 0; bundle == NULL && i < COUNT_OF(bundles); i++)
        bundle = bundles[i];
    static const char *const system_bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                                 "/etc/pki/tls/certs/ca-bundle.crt"};
    for (size_t i = 0; bundle == NULL && i < COUNT_OF(system_bundles); i++)
        bundle = access(system_bundles[i], R_OK) == 0 ? system_bundles[i] : NULL;
    if (bundle != NULL)
        curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    if (setting("SSL_CERT_DIR") != NULL)
        curl_easy_setopt(curl, CURLOPT_CAPATH, setting("SSL_CERT_DIR"));
}

static void set_connection(struct transfer *transfer) {
    CURL *curl = transfer->curl;
    const struct request *request = transfer->request;
    curl_easy_setopt(curl, CURLOPT_URL, buffer_text(&transfer->url));
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "copse/" COPSE_RELEASE);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L << 10);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS,
                     request->is_probe ? PROBE_TIMEOUT_MS : CONNECT_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, request->is_probe ? PROBE_TIMEOUT_MS : 0L);
    if (request->is_link_local)
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    bool is_secure = strncasecmp(buffer_text(&transfer->url), "https:", 6) == 0;
    /* Only here: libcurl would hand our headers, tokens among them, to whatever host is named. */
    if (request->location->service == SERVICE_HTTP && request->class == CLASS_READ) {
        curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
        curl_easy_setopt(curl, CURLOPT_MAXREDIRS, REDIRECTS_MAX);
        curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, is_secure ? "https" : "http,https");
    }
    set_authorities(curl, request->location->service == SERVICE_S3 || request->sts_region != NULL);
}

/* Otherwise Google inflates a gzip-encoded object, and ignores ranges. Behind s3:// it shows itself
 * by listing generations. The header is not among ours, since libcurl signs those and Google's
 * front end rewrites this one. */
static void ask_for_stored_bytes(CURL *curl, const struct request *request) {
    enum service service = request->location->service;
    if (request->class != CLASS_READ ||
        !(service == SERVICE_GCS || (service == SERVICE_S3 && request->generation != NULL)))
        return;
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "gzip");
    curl_easy_setopt(curl, CURLOPT_HTTP_CONTENT_DECODING, 0L);
}

static void set_request(struct transfer *transfer) {
    CURL *curl = transfer->curl;
    const struct request *request = transfer->request;
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->method != NULL && request->class != CLASS_DELETE) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS,
                         request->body.size > 0 ? (const char *)request->body.data : "");
        transfer->headers = curl_slist_append(transfer->headers, "Expect:");
        /* libcurl would call a body without a type a form. */
        if (request->class == CLASS_WRITE && *transfer_header(transfer, "Content-Type") == '\0')
            transfer->headers = curl_slist_append(transfer->headers, "Content-Type:");
    }
    ask_for_stored_bytes(curl, request);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
    if (transfer->sigv4.size > 0) {
        curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, buffer_text(&transfer->sigv4));
        curl_easy_setopt(curl, CURLOPT_USERNAME, buffer_text(&transfer->user));
        curl_easy_setopt(curl, CURLOPT_PASSWORD, buffer_text(&transfer->password));
    }
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->detail);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

void transfer_perform(struct transfer *transfer, bool is_retry) {
    struct request *request = transfer->request;
    CURL *curl = transfer->curl = take_handle();
    set_connection(transfer);
    set_request(transfer);
    usage_begin(request->location->service, request->class, is_retry);
    transfer->moved_ms = clock_ms();
    transfer->result = curl_easy_perform(curl);
    if (transfer->stalled) {
        transfer->result = CURLE_OPERATION_TIMEDOUT;
        snprintf(transfer->detail, sizeof(transfer->detail), "the server was silent for %s",
                 format_duration((double)transfer_timeout_ms() / 1000).text);
    }
    if (!transfer->began && transfer->result == CURLE_OK)
        begin_reply(transfer);
    if (request->satisfied)
        transfer->result = CURLE_OK;
    curl_off_t received = 0;
    curl_easy_getinfo(curl, CURLINFO_SIZE_DOWNLOAD_T, &received);
    bool took = is_success(&request->reply);
    usage_end(request->class, took ? (uint64_t)received : 0, took ? request->body.size : 0);
    return_handle(curl);
}

void transfer_free(struct transfer *transfer) {
    curl_slist_free_all(transfer->headers);
    buffer_free(&transfer->url);
    buffer_free(&transfer->sigv4);
    buffer_free(&transfer->user);
    buffer_free(&transfer->password);
}
