/* Addresses and regions of S3 and its compatibles. libcurl does the signing. */
#include "common/text.h"
#include "executor/store/credential_sources.h"

#include <openssl/evp.h>
#include <pthread.h>

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *regions_by_bucket;

/* It becomes part of a host's name. */
bool aws_region_is_valid(const char *region) {
    size_t size = strspn(region, HOST_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_");
    return size > 0 && size < 64 && region[size] == '\0';
}

const char *aws_domain(const char *region) {
    return text_starts_with(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
}

void aws_sign(struct transfer *transfer, const struct credentials *credentials, const char *region,
              const char *service) {
    if (credentials->secret == NULL)
        return;
    buffer_printf(&transfer->sigv4, "aws:amz:%s:%s", region, service);
    buffer_printf(&transfer->user, "%s", credentials->name);
    buffer_printf(&transfer->password, "%s", credentials->secret);
    transfer_add_header(transfer, "x-amz-security-token", credentials->token);
}

/* A bucket with Object Lock takes no upload without one. */
static void add_checksum(struct transfer *transfer) {
    const struct request *request = transfer->request;
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned size;
    if (request->class != CLASS_WRITE || strcmp(request->method, "PUT") != 0 ||
        !EVP_Digest(request->body.data, request->body.size, digest, &size, EVP_md5(), NULL))
        return;
    struct buffer text = {0};
    base64_append(&text, (struct bytes){digest, size});
    transfer_add_header(transfer, "Content-MD5", buffer_text(&text));
    buffer_free(&text);
}

bool s3_address(struct transfer *transfer, const struct credentials *credentials,
                struct error *error) {
    (void)error;
    const char *bucket = transfer->request->location->bucket;
    pthread_mutex_lock(&regions_lock);
    const char *learnt = json_get_text(regions_by_bucket, bucket);
    const char *region = learnt != NULL ? learnt : credentials->region;
    struct buffer *url = &transfer->url;
    if (credentials->endpoint != NULL)
        buffer_printf(url, "%s/%s", credentials->endpoint, bucket);
    else if (bucket[strspn(bucket, HOST_CHARACTERS)] == '\0')
        buffer_printf(url, "https://%s.s3.%s.%s", bucket, region, aws_domain(region));
    else /* The certificate does not cover a bucket with a dot in its name. */
        buffer_printf(url, "https://s3.%s.%s/%s", region, aws_domain(region), bucket);
    transfer_append_target(transfer);
    transfer_add_header(transfer, "If-Match", transfer->request->etag);
    if (transfer->request->location->service == SERVICE_S3)
        transfer_add_header(transfer, "x-amz-request-payer", setting("AWS_REQUEST_PAYER"));
    add_checksum(transfer);
    aws_sign(transfer, credentials, region, "s3");
    snprintf(transfer->region, sizeof(transfer->region), "%s", region);
    pthread_mutex_unlock(&regions_lock);
    return true;
}

bool s3_learn_region(const struct transfer *transfer) {
    const struct reply *reply = &transfer->request->reply;
    if (transfer->region[0] == '\0' || (reply->status / 100 != 3 && reply->status != 400) ||
        !aws_region_is_valid(reply->region) || strcmp(reply->region, transfer->region) == 0)
        return false;
    pthread_mutex_lock(&regions_lock);
    if (regions_by_bucket == NULL)
        regions_by_bucket = json_object();
    json_object_set_new(regions_by_bucket, transfer->request->location->bucket,
                        json_string(reply->region));
    pthread_mutex_unlock(&regions_lock);
    return true;
}
