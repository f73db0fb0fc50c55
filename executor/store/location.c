#include "executor/store/location.h"

#include "common/alloc.h"
#include "common/text.h"
#include "common/url.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *prefix;
    enum service service;
} schemes[] = {
    {"http://", SERVICE_HTTP},   {"https://", SERVICE_HTTP}, {"s3://", SERVICE_S3},
    {"s3a://", SERVICE_S3},      {"gs://", SERVICE_GCS},     {"gcs://", SERVICE_GCS},
    {"az://", SERVICE_AZURE},    {"abfs://", SERVICE_AZURE}, {"abfss://", SERVICE_AZURE},
    {"wasbs://", SERVICE_AZURE},
};

/* libcurl would collapse them, and so ask for another object. */
static bool has_dot_segment(const char *key) {
    char *wrapped = xasprintf("/%s/", key);
    bool found = strstr(wrapped, "/./") != NULL || strstr(wrapped, "/../") != NULL;
    free(wrapped);
    return found;
}

/* Hadoop's URLs have CONTAINER@ACCOUNT.dfs.CLOUD. Returns where that ends, or NULL if the host is
 * not Azure's, which must not be sent a token. */
static const char *split_account(struct location *location, const char *host) {
    static const char *const clouds[] = {"core.windows.net", "core.chinacloudapi.cn",
                                         "core.usgovcloudapi.net"};
    const char *dot = host + strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789");
    if (dot == host || !(text_starts_with(dot, ".dfs.") || text_starts_with(dot, ".blob.")))
        return NULL;
    const char *cloud = strchr(dot + 1, '.') + 1;
    for (size_t i = 0; i < COUNT_OF(clouds); i++) {
        if (text_starts_with(cloud, clouds[i])) {
            location->account = xstrndup(host, (size_t)(dot - host));
            location->cloud = clouds[i];
            return cloud + strlen(clouds[i]);
        }
    }
    return NULL;
}

static bool split_bucket(struct location *location, size_t start, struct error *error) {
    const char *bucket = location->url + start;
    location->query = url_query(location->url);
    const char *end = bucket;
    while (isalnum((unsigned char)*end) || (*end != '\0' && strchr("-._$", *end) != NULL))
        end++;
    location->bucket = xstrndup(bucket, (size_t)(end - bucket));
    if (*end == '@' && location->service == SERVICE_AZURE &&
        ((end = split_account(location, end + 1)) == NULL ||
         (end < location->query && *end != '/')))
        return fail_usage(error, "write CONTAINER@ACCOUNT.dfs.core.windows.net after the \"://\"");
    if (end == bucket || *bucket == '.' || (end < location->query && *end != '/'))
        return fail_usage(error, "a bucket's name must follow the \"://\"; credentials come from "
                                 "the workers' environment");
    const char *key = end + (*end == '/');
    location->bucket_end = (size_t)(end - location->url);
    location->key = xstrndup(key, (size_t)(location->query - key));
    return !has_dot_segment(location->key) ||
           fail(error, "a key with a \".\" or \"..\" folder cannot be requested");
}

bool location_parse(const char *url, struct location *out, struct error *error) {
    *out = (struct location){0};
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        size_t size = strlen(schemes[i].prefix);
        if (strncasecmp(url, schemes[i].prefix, size) != 0)
            continue;
        *out = (struct location){.service = schemes[i].service, .url = xstrdup(url), .query = ""};
        if (out->service == SERVICE_HTTP || split_bucket(out, size, error))
            return true;
        location_free(out);
        return fail_in(error, "%s", url_shown(url).text);
    }
    return fail_usage(error, "%s: Copse knows s3://, gs://, az://, abfss://, http:// and https://",
                      url_shown(url).text);
}

void location_free(struct location *location) {
    free(location->url);
    free(location->bucket);
    free(location->key);
    free(location->account);
    *location = (struct location){0};
}

const char *setting(const char *variable) {
    const char *value = getenv(variable);
    return value != NULL && *value != '\0' ? value : NULL;
}
