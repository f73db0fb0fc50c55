#pragma once

#include "common/buffer.h"

/* Appends the dashboard as one HTML file that needs no other. With `report`, the JSON of a job and
 * its events, it shows that and asks no scheduler. */
void page_write(struct bytes report, struct buffer *out);
