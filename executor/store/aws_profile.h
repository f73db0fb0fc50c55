#pragma once

#include "common/json.h"

/* A profile's settings from AWS's config and credentials files, the latter winning. Empty if there
 * is no such profile. */
json_t *aws_profile_read(const char *name);
