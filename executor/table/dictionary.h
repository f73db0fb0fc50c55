/* Numbers distinct byte strings from 0, in the order they came. A zeroed one is empty. */
#pragma once

#include "common/array.h"
#include "common/json.h"

struct dictionary {
    struct buffer bytes; /* all names, end to end */
    ARRAY(size_t) ends;  /* of each name */
    uint32_t *slots;     /* open addressing: a code plus one, or 0 */
    size_t slot_count;
};

#define NO_CODE UINT32_MAX

static inline size_t dictionary_count(const struct dictionary *dictionary) {
    return dictionary->ends.count;
}

/* The name's code, which is new if the name is. */
uint32_t dictionary_add(struct dictionary *dictionary, struct bytes name);
/* NO_CODE if absent. */
uint32_t dictionary_find(const struct dictionary *dictionary, struct bytes name);
static inline bool dictionary_has(const struct dictionary *dictionary, const char *name) {
    return dictionary_find(dictionary, bytes_of_text(name)) != NO_CODE;
}
/* Valid until the next name is added. */
struct bytes dictionary_name(const struct dictionary *dictionary, size_t code);
void dictionary_free(struct dictionary *dictionary);

/* As an array of strings, so the names must be UTF-8. */
json_t *dictionary_to_json(const struct dictionary *dictionary);
struct dictionary dictionary_from_json(const json_t *names);
