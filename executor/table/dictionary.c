#include "executor/table/dictionary.h"

#include "common/hash.h"

#include <assert.h>

struct bytes dictionary_name(const struct dictionary *dictionary, size_t code) {
    assert(code < dictionary_count(dictionary) && dictionary->ends.items != NULL);
    size_t start = code ? dictionary->ends.items[code - 1] : 0;
    return (struct bytes){dictionary->bytes.data + start, dictionary->ends.items[code] - start};
}

static uint32_t *slot_of(const struct dictionary *dictionary, struct bytes name) {
    for (size_t at = hash_bytes(name);; at++) {
        uint32_t *slot = &dictionary->slots[at & (dictionary->slot_count - 1)];
        if (*slot == 0 || bytes_equal(dictionary_name(dictionary, *slot - 1), name))
            return slot;
    }
}

uint32_t dictionary_find(const struct dictionary *dictionary, struct bytes name) {
    return dictionary->slots ? *slot_of(dictionary, name) - 1 : NO_CODE;
}

uint32_t dictionary_add(struct dictionary *dictionary, struct bytes name) {
    size_t count = dictionary_count(dictionary);
    if (count * 2 >= dictionary->slot_count) {
        free(dictionary->slots);
        dictionary->slot_count = count ? count * 4 : 16;
        dictionary->slots = xcalloc(dictionary->slot_count, sizeof(uint32_t));
        for (size_t code = 0; code < count; code++)
            *slot_of(dictionary, dictionary_name(dictionary, code)) = code + 1;
    }
    uint32_t *slot = slot_of(dictionary, name);
    if (*slot == 0) {
        buffer_reserve(&dictionary->bytes, name.size + 1);
        buffer_append(&dictionary->bytes, name.data, name.size);
        array_push(&dictionary->ends, dictionary->bytes.size);
        *slot = count + 1;
    }
    return *slot - 1;
}

void dictionary_free(struct dictionary *dictionary) {
    buffer_free(&dictionary->bytes);
    array_free(&dictionary->ends);
    free(dictionary->slots);
    *dictionary = (struct dictionary){0};
}

json_t *dictionary_to_json(const struct dictionary *dictionary) {
    json_t *names = json_array();
    for (size_t code = 0; code < dictionary_count(dictionary); code++) {
        struct bytes name = dictionary_name(dictionary, code);
        json_array_append_new(names, json_stringn((const char *)name.data, name.size));
    }
    return names;
}

struct dictionary dictionary_from_json(const json_t *names) {
    struct dictionary dictionary = {0};
    for (size_t i = 0; i < json_array_size(names); i++)
        dictionary_add(&dictionary, bytes_of_text(json_string_value(json_array_get(names, i))));
    return dictionary;
}
