/* The files that gcloud writes: keys, logins, federation with another provider, impersonation. */
#pragma once

#include "executor/store/credential_sources.h"

/* Trades what the file holds for an access token. */
bool google_token_from_file(const json_t *file, struct credentials *out, struct error *error);

/* google_subject.c. Appends the other provider's token, for a file of the type external_account. */
bool google_subject_token(const json_t *file, struct buffer *out, struct error *error);
