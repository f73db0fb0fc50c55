/* One request to a store or a credential service, sent as often as it takes. */
#pragma once

#include "executor/store/usage.h"
#include "executor/store/xml.h"

#include <stdatomic.h>

#define QUERY_FIELDS_MAX 6
#define REQUEST_HEADERS_MAX 4
#define SIZE_UNKNOWN UINT64_MAX

struct pair {
    const char *name, *value;
};

struct reply {
    long status;          /* 0 if none came */
    uint64_t first_byte;  /* where in the object the body starts */
    uint64_t object_size; /* or SIZE_UNKNOWN */
    bool marks_its_end;   /* otherwise a broken connection looks like the end of the body */
    char etag[256], generation[32], region[64], code[64];
    uint32_t retry_after_ms;
    struct buffer body; /* unless it was consumed */
    struct xml *xml;
};

struct request;

/* For a body that is used as it arrives, and resumed if it breaks off. */
struct stream {
    /* Before each attempt: sets the request's headers for what is still wanted. */
    void (*prepare)(struct request *request);
    /* When a reply with a 2xx status starts. */
    bool (*begin)(struct request *request, struct error *error);
    /* May set the request's `satisfied` and `advanced`. */
    bool (*consume)(struct request *request, struct bytes bytes, struct error *error);
};

struct request {
    const struct location *location;
    const char *method; /* NULL: GET */
    enum request_class class;
    bool on_bucket;                           /* not on the location's key */
    struct pair query[QUERY_FIELDS_MAX];      /* sorted by name; NULL values are left out */
    struct pair headers[REQUEST_HEADERS_MAX]; /* NULL values are left out */
    const char *etag, *generation;            /* of the version to read, or NULL */
    struct bytes body;
    const char *xml_root; /* if set, the reply must be XML with this root */

    /* For credential services. */
    bool is_link_local;                        /* use no proxy */
    bool is_probe;                             /* probably nobody is there: wait only a second */
    bool awaits_server;                        /* it may be starting: keep trying for a while */
    long passing_statuses[2];                  /* that this service gives while it is starting */
    const struct credentials *sts_credentials; /* signs the request */
    const char *sts_region;

    const struct stream *stream;
    void *context;
    atomic_bool *cancelled;
    bool satisfied; /* the rest of the body is not wanted */
    bool advanced;  /* this attempt brought new bytes, so that patience starts anew */

    struct reply reply;
};

/* Succeeds on a 2xx status. Free the reply either way. */
bool request_send(struct request *request, struct error *error);
void reply_free(struct reply *reply);
