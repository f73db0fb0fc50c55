/* A URL taken apart. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/url.h"

enum service { SERVICE_HTTP, SERVICE_S3, SERVICE_GCS, SERVICE_AZURE, SERVICE_COUNT };

struct location {
    enum service service;
    char *url;
    /* These are for buckets only. */
    char *bucket;
    char *key;         /* as typed: nothing in it is an escape */
    size_t bucket_end; /* in `url` */
    char *account;     /* on Azure, if the URL names it, and then also: */
    const char *cloud; /* the domain of its host */
    const char *query; /* Azure's signature, with its "?", or ""; points into `url` */
};

bool location_parse(const char *url, struct location *out, struct error *error);
/* Accepts a zeroed location. */
void location_free(struct location *location);

/* NULL if it is unset or empty. */
const char *setting(const char *variable);
