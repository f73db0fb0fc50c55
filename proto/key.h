/* The cluster's key: one CURVE key pair, which every peer uses at both ends of a connection.
 *
 * The file is one line: "copse-key-1", a space, and the secret half in Z85. */
#pragma once

#include "common/error.h"

#include <stdint.h>

struct key {
    uint8_t public_half[32], secret_half[32];
    char path[1024]; /* for messages */
};

/* `path` NULL: $COPSE_KEY_FILE, or else ~/.config/copse/key. An absent file is ERROR_UNAVAILABLE,
 * since the scheduler that makes it may be about to start. */
bool key_load(const char *path, struct key *out, struct error *error);
/* The same, but makes the file if there is none. */
bool key_load_or_create(const char *path, struct key *out, struct error *error);
