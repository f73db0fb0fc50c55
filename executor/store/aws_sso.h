/* AWS's single sign-on. `aws sso login` leaves a token in a file, which is traded for a role's
 * keys.
 */
#pragma once

#include "executor/store/credential_sources.h"

bool aws_sso_find(const json_t *profile, struct credentials *out, struct error *error);
