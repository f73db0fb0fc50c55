/* One attempt at a request: what a service makes of it, and sending that through libcurl. */
#pragma once

#include "executor/store/request.h"

/* Its checking macros expand to thousands of statements, which the analyzer would count. */
#ifdef __clang_analyzer__
#define CURL_DISABLE_TYPECHECK
#endif
#include <curl/curl.h>

struct transfer {
    struct request *request;
    struct buffer url;
    struct curl_slist *headers;
    struct buffer sigv4, user, password; /* for libcurl's AWS signing; empty for none */
    char region[64];                     /* for S3 */
    char origin[1024];                   /* of the credentials */
    uint64_t credentials_serial;
    bool is_anonymous;

    CURL *curl;
    CURLcode result;
    char detail[CURL_ERROR_SIZE];
    curl_off_t moved; /* bytes in either direction */
    uint64_t moved_ms;
    bool began, stalled;
    bool refused; /* by us: `error` says why */
    struct error *error;
};

void transfer_add_header(struct transfer *transfer, const char *name, const char *value);
void transfer_add_bearer(struct transfer *transfer, const char *token);
/* The value of one that has been added, or "". */
const char *transfer_header(const struct transfer *transfer, const char *name);
/* Appends "/key?query" to the URL. */
void transfer_append_target(struct transfer *transfer);
/* Fills in the request's reply and the transfer's result. */
void transfer_perform(struct transfer *transfer, bool is_retry);
void transfer_free(struct transfer *transfer);

/* How long a connection may stay silent: COPSE_STORE_TIMEOUT. */
uint64_t transfer_timeout_ms(void);
