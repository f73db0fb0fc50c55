/* XGBoost lets the system choose the port of a rank, and only release 3.4 can be told one.
 * Firewalls need it within --ports, so this program has a `bind` of its own, which XGBoost calls in
 * place of the C library's. Choosing and binding in one step also leaves no time for another rank
 * to take the port. */
#pragma once

#include "proto/ports.h"

/* Until port_choice_end, a socket that this thread binds to any port gets one of `ports`, from
 * `first_tried` on. Does nothing if there is no such range. */
void port_choice_begin(struct ports ports, uint16_t first_tried);
void port_choice_end(void);
