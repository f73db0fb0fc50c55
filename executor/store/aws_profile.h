#pragma once

#include "common/json.h"

/* A profile's settings from AWS's config and credentials files, the latter winning. Empty if there
 * is no such profile. */
json_t *aws_profile_read(const char *name);
/* The same for a section [sso-session NAME]. */
json_t *aws_sso_session_read(const char *name);
