/* Structs that cross between programs as JSON. One writer and one reader walk their field tables,
 * so a member that is absent, unknown or of another type is an error that names it. */
#pragma once

#include "common/array.h"
#include "common/json.h"

/* The scheduler sets `task`, or leaves it 0 for none. The executor is given the rest. */
struct step_input {
    uint64_t task;
    bool is_present;
    struct bytes bytes;
};

enum record_field_kind {
    RECORD_UNSIGNED,
    RECORD_SIGNED,
    RECORD_NUMBER,
    RECORD_FLAG,
    RECORD_TEXT,
    RECORD_JSON,
    RECORD_ONE,
    RECORD_LIST,
    RECORD_INPUT,
    RECORD_INPUTS,
};

struct record_layout {
    const char *name;
    size_t size, field_count;
    const struct record_field {
        const char *name;
        enum record_field_kind kind;
        size_t offset;
        const struct record_layout *(*layout)(void); /* of ONE and LIST */
    } * fields;
};

typedef ARRAY(uint64_t) task_ids;

struct input_results {
    const struct bytes *items;
    size_t count;
};

/* A record that has been read, with all that it points to. A zeroed one is empty. */
struct decoded {
    void *record;
    json_t *json;
    ARRAY(void *) allocations;
};

/* `inputs` may be NULL for a record that has none. */
json_t *record_to_json(const struct record_layout *layout, const void *record, task_ids *inputs);
/* Fills in `record`, whose pointers then live as long as `json` and `owner`. */
bool record_from_json(const struct record_layout *layout, const json_t *json,
                      struct input_results inputs, void *record, struct decoded *owner,
                      struct error *error);

void record_write_text(const struct record_layout *layout, const void *record, struct buffer *out);
/* Free `out` also after a failure. */
bool record_read_text(const struct record_layout *layout, struct bytes text, struct decoded *out,
                      struct error *error);

/* Takes the reference to `json`, and makes a zeroed record of that size. */
struct decoded decoded_make(json_t *json, size_t size);
/* Leaves `from` empty. */
struct decoded decoded_take(struct decoded *from);
void decoded_free(struct decoded *decoded);
