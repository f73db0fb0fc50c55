/* Changing a model in UBJSON. Its outline must have been read from memory that may be written. */
#pragma once

#include "executor/boost/document.h"

/* As item_member. What `bytes` is set to must last until the document has been written. */
struct item *item_to_edit(const struct item *object, const char *key);
/* Sets one of a list of numbers, in the file itself. */
void item_set_at(const struct item *numbers, size_t index, double value);
/* Takes a list of numbers for `count` rows of one length, and puts row `order[i]` in place i.
 * Accepts NULL. */
void item_reorder(const struct item *numbers, const size_t *order, size_t count);
/* Makes a list of `count` children, of which child i is a copy of what child `sources[i]` was. */
void item_pick(struct item *list, const size_t *sources, size_t count);

/* Appends it as UBJSON. */
void document_write(const struct item *item, struct buffer *out);
