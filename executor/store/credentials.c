/* Keeps each service's credentials for the whole process, and renews them before they expire. */
#include "executor/store/services.h"

#include "common/clock.h"

#include <pthread.h>

#define RENEW_AHEAD_S (15 * 60)
#define RENEW_RETRY_S 30
#define LOOK_AGAIN_MS 60000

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
    bool are_needed; /* an anonymous request was refused, and they have not been looked for since */
    uint64_t patient_look_ms; /* when a look that waited for a metadata server last ended */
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

static bool are_anonymous(const struct credentials *credentials) {
    return credentials->secret == NULL && credentials->token == NULL;
}

static bool refresh(enum service service, uint64_t asked_ns, struct error *error) {
    struct held *old = &held[service];
    /* Threads that waited for a look-up share its failure, or each would repeat it in turn. */
    if (old->failed_ns > asked_ns) {
        *error = old->failure;
        return false;
    }
    time_t now = time(NULL);
    bool expire = old->credentials.expires != 0;
    if (old->serial > 0 && !old->are_needed && (!expire || now < old->renew_at))
        return true;
    struct credentials found = {.are_needed = old->are_needed || old->credentials.are_needed ||
                                              (expire && now >= old->credentials.expires)};
    bool ok = services[service].find(&found, error);
    old->are_needed = false;
    now = time(NULL);
    /* A metadata service that misses one look-up must not make us anonymous. */
    if (ok && are_anonymous(&found) && !are_anonymous(&old->credentials))
        ok = fail(error, "%s no longer gives credentials (now: %s)", old->credentials.origin,
                  found.origin);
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
    *old = (struct held){.credentials = found,
                         .serial = old->serial + 1,
                         .renew_at = found.expires -
                                     (half_life < RENEW_AHEAD_S ? half_life : RENEW_AHEAD_S),
                         .patient_look_ms = found.are_needed ? clock_ms() : 0};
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
        transfer->is_anonymous = are_anonymous(&held[service].credentials);
        ok = services[service].address(transfer, &held[service].credentials, error);
    }
    pthread_mutex_unlock(&lock);
    return ok;
}

bool credentials_reject(const struct transfer *transfer) {
    pthread_mutex_lock(&lock);
    struct held *current = &held[transfer->request->location->service];
    bool is_current = current->serial == transfer->credentials_serial;
    bool may_change = current->credentials.expires != 0;
    if (is_current)
        current->renew_at = 0;
    if (is_current && transfer->is_anonymous)
        may_change = current->are_needed =
            current->patient_look_ms == 0 || clock_ms() - current->patient_look_ms > LOOK_AGAIN_MS;
    pthread_mutex_unlock(&lock);
    return may_change || !is_current;
}
