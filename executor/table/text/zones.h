/* Time zones by name. */
#pragma once

#include "common/buffer.h"

/* Turns local microseconds into UTC. False if `zone` is unknown or, like IST, has several meanings.
 */
bool zone_to_utc(struct bytes zone, int64_t *time);
