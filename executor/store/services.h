/* What differs between the services: where credentials are found, and how a request is addressed
 * and signed. */
#pragma once

#include "executor/store/transfer.h"

#include <time.h>

/* Any string may be NULL; with no `secret` and no `token`, requests are anonymous. */
struct credentials {
    /* Set before they are looked for: the store has refused to do without, so a metadata server is
     * worth waiting for. */
    bool are_needed;
    char *name;     /* an access key's id, or Azure's account */
    char *secret;   /* what requests are signed with */
    char *token;    /* a session token, a bearer token or a SAS */
    bool is_bearer; /* on Azure, `token` is no SAS */
    char *project;  /* that pays for requests to Google */
    char *endpoint; /* NULL: the cloud's own */
    char *region;
    char *origin;   /* for messages */
    time_t expires; /* 0: never */
};

void credentials_free(struct credentials *credentials);
/* Sets the transfer's URL and signs it, finding or renewing credentials first if need be. */
bool credentials_apply(struct transfer *transfer, struct error *error);
/* After a refusal: whether trying again would use other credentials. */
bool credentials_reject(const struct transfer *transfer);

bool aws_find(struct credentials *out, struct error *error);
void aws_sign(struct transfer *transfer, const struct credentials *credentials, const char *region,
              const char *service);
bool aws_region_is_valid(const char *region);
const char *aws_domain(const char *region);
bool s3_address(struct transfer *transfer, const struct credentials *credentials,
                struct error *error);
/* Whether the reply names another region than the bucket was thought to be in. Remembers it. */
bool s3_learn_region(const struct transfer *transfer);

bool google_find(struct credentials *out, struct error *error);
bool google_address(struct transfer *transfer, const struct credentials *credentials,
                    struct error *error);

/* Looks for a workload identity, an application's secret or a managed identity. */
bool azure_find_identity(struct credentials *out, struct error *error);
bool azure_find(struct credentials *out, struct error *error);
bool azure_address(struct transfer *transfer, const struct credentials *credentials,
                   struct error *error);
