#include "common/clock.h"
#include "common/machine.h"
#include "common/text.h"
#include "common/url.h"
#include "executor/store/services.h"

#include <sys/param.h>
#include <unistd.h>

#define ATTEMPTS_MAX 20
/* For what is more likely a wrong setting than a passing fault. */
#define DOUBTFUL_ATTEMPTS_MAX 4
#define FIRST_WAIT_MS 100
#define STARTING_WAIT_MAX_MS 2000
#define QUOTED_BYTES_MAX 400

static const struct {
    long statuses[8];
    uint32_t wait_max_ms;
} retry_rules[SERVICE_COUNT] = {
    [SERVICE_HTTP] = {{408, 429, 500, 502, 503, 504}, 20000},
    [SERVICE_S3] = {{429, 500, 502, 503, 504}, 20000},
    [SERVICE_GCS] = {{408, 429, 500, 502, 503, 504}, 60000},
    [SERVICE_AZURE] = {{408, 429, 500, 502, 503, 504}, 60000},
};

/* Once a service has answered, failing to reach it is an outage and not a wrong address. */
static atomic_bool has_answered[SERVICE_COUNT];

enum verdict { DONE, FATAL, PASSING, DOUBTFUL, MENDED };

void reply_free(struct reply *reply) {
    buffer_free(&reply->body);
    xml_free(reply->xml);
    *reply = (struct reply){0};
}

static enum verdict judge_connection(const struct transfer *transfer, struct error *error) {
    error_set(error, ERROR_FAILED, "%s",
              transfer->detail[0] ? transfer->detail : curl_easy_strerror(transfer->result));
    switch (transfer->result) {
    case CURLE_PEER_FAILED_VERIFICATION:
        error_set(error, ERROR_FAILED,
                  "%s; to trust a private authority, set SSL_CERT_FILE on the "
                  "workers",
                  error->message);
        return FATAL;
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_TOO_MANY_REDIRECTS:
    case CURLE_ABORTED_BY_CALLBACK: return FATAL;
    default: return has_answered[transfer->request->location->service] ? PASSING : DOUBTFUL;
    }
}

/* Only the first line: the rest may repeat a token or a signature. */
static void append_first_line(struct buffer *out, const char *text) {
    size_t size = text != NULL ? strcspn(text, "\r\n") : 0;
    size -= size > 0 && text[size - 1] == '.';
    if (size > 0)
        buffer_printf(out, ": %.*s", (int)MIN(size, QUOTED_BYTES_MAX), text);
}

/* OAuth has a code and a description, Google's other services an object, and AWS a message. */
static const char *json_reason(const json_t *refusal) {
    const char *nested = json_get_text(json_object_get(refusal, "error"), "message");
    const char *description = json_get_text(refusal, "error_description");
    return nested ? nested : description ? description : json_get_text(refusal, "message");
}

static void describe_refusal(struct request *request, struct error *error) {
    struct reply *reply = &request->reply;
    if (reply->xml == NULL)
        reply->xml = xml_parse(buffer_bytes(&reply->body), error);
    if (reply->code[0] == '\0')
        snprintf(reply->code, sizeof(reply->code), "%s", xml_text(reply->xml, "Code"));
    if (reply->region[0] == '\0')
        snprintf(reply->region, sizeof(reply->region), "%s", xml_text(reply->xml, "Region"));
    json_t *json = json_from_bytes(buffer_bytes(&reply->body), error);
    if (json_get_text(json, "error") != NULL)
        snprintf(reply->code, sizeof(reply->code), "%s", json_get_text(json, "error"));
    struct buffer reason = {0};
    append_first_line(&reason, xml_text(reply->xml, "Message"));
    /* Google names the account and the permission that it lacks only there. */
    if (reply->status == 401 || reply->status == 403)
        append_first_line(&reason, xml_text(reply->xml, "Details"));
    if (request->class == CLASS_CREDENTIALS)
        append_first_line(&reason, json_reason(json));
    if (request->is_link_local && json == NULL && reply->xml == NULL)
        append_first_line(&reason, buffer_text(&reply->body));
    error_set(error, ERROR_FAILED, "status %ld%s%s%s", reply->status, *reply->code ? " " : "",
              reply->code, buffer_text(&reason));
    buffer_free(&reason);
    json_decref(json);
}

/* Azure tells a stranger that a private container is not there, or cannot be public. */
static bool asks_for_credentials(const struct transfer *transfer) {
    const struct reply *reply = &transfer->request->reply;
    if (transfer->is_anonymous &&
        (reply->status == 403 || strcmp(reply->code, "ResourceNotFound") == 0 ||
         strcmp(reply->code, "PublicAccessNotPermitted") == 0))
        return true;
    return reply->status == 401 || text_starts_with(reply->code, "ExpiredToken");
}

static enum verdict judge_refusal(const struct transfer *transfer, struct error *error) {
    struct reply *reply = &transfer->request->reply;
    enum service service = transfer->request->location->service;
    describe_refusal(transfer->request, error);
    if (reply->status == 412)
        error_set(error, ERROR_FAILED, "status 412: the object was replaced after it was listed");
    static const char *const passing_codes[] = {"RequestTimeout", "SlowDown", "InternalError"};
    for (size_t i = 0; i < COUNT_OF(passing_codes); i++)
        if (strcmp(reply->code, passing_codes[i]) == 0)
            return PASSING;
    for (const long *status = retry_rules[service].statuses; *status != 0; status++)
        if (*status == reply->status)
            return PASSING;
    const long *also_passing = transfer->request->passing_statuses;
    if (reply->status == also_passing[0] || reply->status == also_passing[1])
        return PASSING;
    if (service == SERVICE_HTTP)
        return FATAL;
    bool is_mended = s3_learn_region(transfer) ||
                     (asks_for_credentials(transfer) && credentials_reject(transfer));
    return is_mended ? MENDED : FATAL;
}

static enum verdict judge_document(const struct transfer *transfer, struct error *error) {
    struct request *request = transfer->request;
    struct reply *reply = &request->reply;
    reply->xml = xml_parse(buffer_bytes(&reply->body), error);
    if (reply->xml != NULL && strcmp(reply->xml->name, request->xml_root) == 0)
        return DONE;
    /* Completing an upload can fail after its status 200 has been sent. */
    if (reply->xml != NULL && strcmp(reply->xml->name, "Error") == 0)
        return judge_refusal(transfer, error);
    if (reply->xml != NULL)
        error_set(error, ERROR_FAILED, "the reply is no %s; is the endpoint right?",
                  request->xml_root);
    error_prefix(error, "status %ld", reply->status);
    return DOUBTFUL;
}

static enum verdict judge(const struct transfer *transfer, struct error *error) {
    const struct request *request = transfer->request;
    if (request->reply.status != 0 && request->class != CLASS_CREDENTIALS)
        has_answered[request->location->service] = true;
    if (transfer->refused)
        return FATAL;
    if (request->reply.status >= 300)
        return judge_refusal(transfer, error);
    if (transfer->result != CURLE_OK)
        return judge_connection(transfer, error);
    return request->xml_root != NULL ? judge_document(transfer, error) : DONE;
}

static enum verdict attempt(struct request *request, bool is_retry, struct error *error) {
    struct transfer transfer = {.request = request, .error = error};
    reply_free(&request->reply);
    request->advanced = false;
    if (request->stream != NULL)
        request->stream->prepare(request);
    for (size_t i = 0; i < REQUEST_HEADERS_MAX; i++)
        transfer_add_header(&transfer, request->headers[i].name, request->headers[i].value);
    enum verdict verdict = FATAL;
    if (credentials_apply(&transfer, error)) {
        transfer_perform(&transfer, is_retry);
        verdict = judge(&transfer, error);
        if (verdict != DONE && transfer.origin[0] != '\0')
            error_set(error, error->code, "%s (credentials: %s)", error->message, transfer.origin);
    }
    transfer_free(&transfer);
    return verdict;
}

static void back_off(const struct request *request, unsigned failures, uint64_t deadline_ms) {
    uint32_t most = request->awaits_server ? STARTING_WAIT_MAX_MS
                                           : retry_rules[request->location->service].wait_max_ms;
    if (failures < 16 && (uint32_t)FIRST_WAIT_MS << failures < most)
        most = (uint32_t)FIRST_WAIT_MS << failures;
    uint64_t until = clock_ms() + request->reply.retry_after_ms + machine_random() % most;
    while (clock_ms() < until && clock_ms() < deadline_ms &&
           (request->cancelled == NULL || !*request->cancelled))
        usleep(10000);
}

bool request_send(struct request *request, struct error *error) {
    const uint64_t patience_ms = (request->awaits_server ? 2 : 4) * transfer_timeout_ms();
    uint64_t deadline_ms = clock_ms() + patience_ms;
    unsigned failures = 0, doubts = 0;
    for (bool is_retry = false;; is_retry = true) {
        enum verdict verdict = attempt(request, is_retry, error);
        if (verdict == DONE)
            return true;
        if (request->advanced) {
            failures = 0;
            deadline_ms = clock_ms() + patience_ms;
        }
        /* Other requests wait for credentials, so those get little patience. */
        doubts += verdict != PASSING || request->class == CLASS_CREDENTIALS;
        bool has_tried_enough = doubts >= DOUBTFUL_ATTEMPTS_MAX || failures + 1 >= ATTEMPTS_MAX;
        if (verdict == FATAL || request->is_probe ||
            (has_tried_enough && !request->awaits_server) || clock_ms() >= deadline_ms ||
            (request->cancelled != NULL && *request->cancelled))
            break;
        if (verdict != MENDED)
            back_off(request, failures++, deadline_ms);
    }
    if (failures > 0)
        error_set(error, error->code, "%s, after %u attempts", error->message, failures + 1);
    static const char *const verbs[] = {"ask", "list", "read", "write", "delete"};
    return fail_in(error, "cannot %s %s", verbs[request->class],
                   url_shown(request->location->url).text);
}
