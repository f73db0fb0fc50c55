/* A spec with signed URLs or the keys of code reaches the journal only encrypted, under a key
 * derived from the cluster's: a nonce, then libsodium's secretbox of the JSON. */
#pragma once

#include "common/json.h"
#include "proto/key.h"

void seal_json(const struct key *key, const json_t *json, struct buffer *out);
/* NULL if it was sealed with another key. */
json_t *unseal_json(const struct key *key, struct bytes sealed);
