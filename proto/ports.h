/* A range of ports that a firewall has been opened for. */
#pragma once

#include "common/error.h"

#include <stdint.h>

/* A zeroed one stands for any port. */
struct ports {
    uint16_t first, last;
};

/* "7800-7899". NULL and "" are any port. */
bool ports_parse(const char *text, struct ports *out, struct error *error);
/* Finds a port that can be bound on `host` even without SO_REUSEADDR, which XGBoost does not set.
 * `start`, from 0 to 1, is where in the range to begin, so that neighbours need not collide. Gives
 * 0 for any port. */
bool ports_find_free(struct ports ports, const char *host, double start, uint16_t *out,
                     struct error *error);
/* Whether `host`, in numbers, is one of this machine's addresses. */
bool host_is_local(const char *host);
