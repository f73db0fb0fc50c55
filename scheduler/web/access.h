/* Who may see the dashboard. */
#pragma once

#include "common/error.h"

struct access {
    bool has_token;
    unsigned char token_hash[32];
};

/* `token_file` NULL means $COPSE_HTTP_TOKEN_FILE, or else no token. */
bool access_load(const char *token_file, struct access *access, struct error *error);
/* Whether an Authorization header, which may be NULL, has the token: as a bearer's, or as the
 * password of any user. */
bool access_grants(const struct access *access, const char *authorization);
/* Whether HOST or HOST:PORT, which may be NULL, can only mean this machine. */
bool host_header_is_loopback(const char *header);
