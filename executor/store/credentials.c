/* Keeps each service's credentials for the whole process, and renews them before they expire. */
#include "executor/store/services.h"

#include "common/clock.h"

#include <openssl/evp.h>
#include <pthread.h>

#define RENEW_AHEAD_S (15 * 60)
#define RENEW_RETRY_S 30

static const struct {
    bool (*find)(struct credentials *out, struct error *error);
    bool (*address)(struct transfer *transfer, const struct credentials *credentials,
                    struct error *error);
} services[SERVICE_COUNT] = {
    [SERVICE_S3] = {aws_find, s3_address},
    [SERVICE_GCS] = {google_find, google_address},
    [SERVICE_AZURE] = {azure_find, azure_address},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct held {
    struct credentials credentials;
    uint64_t serial; /* 0 until some are found */
    time_t renew_at;
    struct error failure; /* of the last look-up, if it left none to use, and when that ended: */
    uint64_t failed_ns;
} held[SERVICE_COUNT];

void credentials_free(struct credentials *credentials) {
    free(credentials->name);
    free(credentials->secret);
    free(credentials->token);
    free(credentials->project);
    free(credentials->endpoint);
    free(credentials->region);
    free(credentials->origin);
    *credentials = (struct credentials){0};
}

static bool refresh(enum service service, uint64_t asked_ns, struct error *error) {
    struct held *old = &held[service];
    /* Threads that waited for a look-up share its failure, or each would repeat it in turn. */
    if (old->failed_ns > asked_ns) {
        *error = old->failure;
        return false;
    }
    time_t now = time(NULL);
    if (old->serial > 0 && (old->credentials.expires == 0 || now < old->renew_at))
        return true;
    struct credentials found = {0};
    bool ok = services[service].find(&found, error);
    /* A metadata service that misses one look-up must not make us anonymous. */
    if (ok && old->serial > 0 && found.secret == NULL && found.token == NULL)
        ok = fail(error, "%s no longer gives credentials", old->credentials.origin);
    if (!ok) {
        credentials_free(&found);
        time_t left = old->credentials.expires - now;
        old->renew_at = now + (left < RENEW_RETRY_S ? left : RENEW_RETRY_S);
        if (left <= 0) {
            old->failure = *error;
            old->failed_ns = clock_ns();
        }
        return left > 0;
    }
    time_t half_life = (found.expires - now) / 2;
    credentials_free(&old->credentials);
    *old = (struct held){found, old->serial + 1,
                         found.expires - (half_life < RENEW_AHEAD_S ? half_life : RENEW_AHEAD_S)};
    return true;
}

bool credentials_apply(struct transfer *transfer, struct error *error) {
    const struct request *request = transfer->request;
    enum service service = request->location->service;
    if (service == SERVICE_HTTP) {
        buffer_printf(&transfer->url, "%s", request->location->url);
        if (request->sts_credentials != NULL)
            aws_sign(transfer, request->sts_credentials, request->sts_region, "sts");
        return true;
    }
    uint64_t asked_ns = clock_ns();
    pthread_mutex_lock(&lock);
    bool ok = refresh(service, asked_ns, error);
    if (ok) {
        snprintf(transfer->origin, sizeof(transfer->origin), "%s",
                 held[service].credentials.origin);
        transfer->credentials_serial = held[service].serial;
        ok = services[service].address(transfer, &held[service].credentials, error);
    }
    pthread_mutex_unlock(&lock);
    return ok;
}

bool credentials_reject(const struct transfer *transfer) {
    pthread_mutex_lock(&lock);
    struct held *current = &held[transfer->request->location->service];
    if (current->serial == transfer->credentials_serial)
        current->renew_at = 0;
    bool renewable = current->credentials.expires != 0;
    pthread_mutex_unlock(&lock);
    return renewable;
}

bool credentials_request(const char *url, struct request *request, struct error *error) {
    struct location location = {.service = SERVICE_HTTP, .url = (char *)url};
    request->location = &location;
    bool ok = request_send(request, error);
    request->location = NULL;
    return ok;
}

json_t *credentials_request_json(const char *url, struct request *request, struct error *error) {
    json_t *json = NULL;
    if (credentials_request(url, request, error) &&
        (json = json_from_bytes(buffer_bytes(&request->reply.body), error)) == NULL)
        error_set(error, ERROR_FAILED, "the reply is not JSON"); /* jansson would quote it */
    reply_free(&request->reply);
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

char *copy_if_set(const char *text) {
    return text != NULL && *text != '\0' ? xstrdup(text) : NULL;
}

char *copy_endpoint(const char *url) {
    size_t size = url != NULL ? strlen(url) : 0;
    while (size > 0 && url[size - 1] == '/')
        size--;
    return size > 0 ? xstrndup(url, size) : NULL;
}
