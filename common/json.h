/* Short forms of what Copse does with jansson. Getters accept NULL and absent keys. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <jansson.h>

/* NULL if absent. */
const char *json_get_text(const json_t *object, const char *key);
int64_t json_get_int(const json_t *object, const char *key, int64_t absent);
double json_get_number(const json_t *object, const char *key, double absent);
bool json_get_bool(const json_t *object, const char *key);
bool json_text_is(const json_t *object, const char *key, const char *text);
/* Whether an array holds that string. */
bool json_has_text(const json_t *array, const char *text);

/* A string for people to read, whatever the bytes: those that are not UTF-8 become U+FFFD. */
json_t *json_readable(struct bytes text);
/* JSON has no NaN or infinity, so those become null. */
json_t *json_finite(double value);

/* As 16 hexadecimal digits, since JSON has no unsigned integers. */
json_t *json_hash(uint64_t hash);

json_t *json_from_bytes(struct bytes bytes, struct error *error);
/* Appends `value` on one line. */
void json_write(struct buffer *out, const json_t *value);
