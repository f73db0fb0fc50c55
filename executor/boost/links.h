/* The connections that XGBoost opens to the other ranks. It reports their failures only as text,
 * so Copse looks at the sockets themselves. For the one thread that joins and trains. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Call these two around joining: the sockets that appear between them are the links. Those of a
 * tracker in this process, whose port is `tracker_port` or else 0, are left out. */
void links_expect(void);
void links_note(uint16_t tracker_port);
/* From now on it is in order that the others hang up. */
void links_forget(void);

/* Whether another rank has closed or reset its end of a link. */
bool links_are_broken(void);
