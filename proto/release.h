/* Work that release 0.1 began goes on by that release's rules, so that it ends with the model that
 * it would have given. The scheduler marks the spec of such work; no client can. */
#pragma once

#include "common/json.h"

#include <string.h>

#define SPEC_RELEASE "release"

static inline bool spec_is_of_0_1(const json_t *spec) {
    const char *release = json_get_text(spec, SPEC_RELEASE);
    return release != NULL && strcmp(release, "0.1") == 0;
}

static inline void spec_mark_as_of_0_1(json_t *spec) {
    json_object_set_new(spec, SPEC_RELEASE, json_string("0.1"));
}
