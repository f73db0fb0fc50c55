#include "proto/steps/record.h"

#include <assert.h>
#include <math.h>

/* What LIST and INPUTS declare. */
struct record_list {
    const void *items;
    size_t count;
};

static json_t *input_to_json(const struct step_input *input, task_ids *inputs) {
    if (input->task == 0)
        return json_null();
    assert(inputs != NULL);
    array_push(inputs, input->task);
    return json_integer((json_int_t)inputs->count - 1);
}

static json_t *list_to_json(const struct record_field *field, struct record_list list,
                            task_ids *inputs) {
    json_t *array = json_array();
    for (size_t i = 0; i < list.count; i++)
        json_array_append_new(
            array,
            field->kind == RECORD_INPUTS
                ? input_to_json((const struct step_input *)list.items + i, inputs)
                : record_to_json(field->layout(),
                                 (const char *)list.items + i * field->layout()->size, inputs));
    return array;
}

static json_t *field_to_json(const struct record_field *field, const void *member,
                             task_ids *inputs) {
    struct record_list list;
    switch (field->kind) {
    case RECORD_UNSIGNED:
    case RECORD_SIGNED: return json_integer(*(const int64_t *)member);
    case RECORD_NUMBER: return json_finite(*(const double *)member);
    case RECORD_FLAG: return json_boolean(*(const bool *)member);
    case RECORD_TEXT: {
        const char *text = *(const char *const *)member;
        return text != NULL ? json_readable(bytes_of_text(text)) : json_null();
    }
    case RECORD_JSON: {
        json_t *json = *(json_t *const *)member;
        return json != NULL ? json_incref(json) : json_null();
    }
    case RECORD_ONE: return record_to_json(field->layout(), member, inputs);
    case RECORD_INPUT: return input_to_json(member, inputs);
    case RECORD_LIST:
    case RECORD_INPUTS: break;
    }
    memcpy(&list, member, sizeof(list));
    return list_to_json(field, list, inputs);
}

json_t *record_to_json(const struct record_layout *layout, const void *record, task_ids *inputs) {
    json_t *json = json_object();
    for (size_t i = 0; i < layout->field_count; i++) {
        const struct record_field *field = &layout->fields[i];
        json_object_set_new_nocheck(
            json, field->name, field_to_json(field, (const char *)record + field->offset, inputs));
    }
    return json;
}

struct reading {
    struct input_results inputs;
    struct decoded *owner;
    struct error *error;
};

static bool fail_type(const struct reading *reading) {
    return fail(reading->error, "it is absent, or of another type");
}

static bool read_input(const struct reading *reading, const json_t *json, struct step_input *out) {
    size_t index = (size_t)json_integer_value(json);
    if (json_is_null(json))
        return true;
    if (!json_is_integer(json) || index >= reading->inputs.count)
        return fail_type(reading);
    *out = (struct step_input){.is_present = true, .bytes = reading->inputs.items[index]};
    return true;
}

static bool read_list(const struct reading *reading, const struct record_field *field,
                      const json_t *json, void *member) {
    if (!json_is_array(json))
        return fail_type(reading);
    size_t count = json_array_size(json);
    size_t size = field->kind == RECORD_INPUTS ? sizeof(struct step_input) : field->layout()->size;
    char *items = xcalloc(count + 1, size);
    array_push(&reading->owner->allocations, items);
    memcpy(member, &(struct record_list){items, count}, sizeof(struct record_list));
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        const json_t *item = json_array_get(json, i);
        ok = field->kind == RECORD_INPUTS
                 ? read_input(reading, item, (struct step_input *)items + i)
                 : record_from_json(field->layout(), item, reading->inputs, items + i * size,
                                    reading->owner, reading->error);
    }
    return ok;
}

static bool read_field(const struct reading *reading, const struct record_field *field,
                       json_t *json, void *member) {
    bool fits = false;
    switch (field->kind) {
    case RECORD_UNSIGNED:
    case RECORD_SIGNED:
        *(int64_t *)member = json_integer_value(json);
        fits = json_is_integer(json);
        break;
    case RECORD_NUMBER:
        *(double *)member = json_is_null(json) ? NAN : json_number_value(json);
        fits = json_is_number(json) || json_is_null(json);
        break;
    case RECORD_FLAG:
        *(bool *)member = json_is_true(json);
        fits = json_is_boolean(json);
        break;
    case RECORD_TEXT:
        *(const char **)member = json_string_value(json);
        fits = json_is_string(json) || json_is_null(json);
        break;
    case RECORD_JSON:
        *(json_t **)member = json_is_null(json) ? NULL : json;
        fits = json != NULL;
        break;
    case RECORD_ONE:
        return record_from_json(field->layout(), json, reading->inputs, member, reading->owner,
                                reading->error);
    case RECORD_INPUT: return read_input(reading, json, member);
    case RECORD_LIST:
    case RECORD_INPUTS: return read_list(reading, field, json, member);
    }
    return fits || fail_type(reading);
}

bool record_from_json(const struct record_layout *layout, const json_t *json,
                      struct input_results inputs, void *record, struct decoded *owner,
                      struct error *error) {
    const struct reading reading = {inputs, owner, error};
    for (size_t i = 0; i < layout->field_count; i++) {
        const struct record_field *field = &layout->fields[i];
        if (!read_field(&reading, field, json_object_get(json, field->name),
                        (char *)record + field->offset))
            return fail_in(error, "%s.%s", layout->name, field->name);
    }
    return json_object_size(json) == layout->field_count ||
           fail(error, "%s has members that are unknown here", layout->name);
}

void record_write_text(const struct record_layout *layout, const void *record, struct buffer *out) {
    json_t *json = record_to_json(layout, record, NULL);
    json_write(out, json);
    json_decref(json);
}

bool record_read_text(const struct record_layout *layout, struct bytes text, struct decoded *out,
                      struct error *error) {
    *out = decoded_make(json_from_bytes(text, error), layout->size);
    return out->json != NULL &&
           record_from_json(layout, out->json, (struct input_results){0}, out->record, out, error);
}

struct decoded decoded_make(json_t *json, size_t size) {
    return (struct decoded){xcalloc(1, size), json};
}

struct decoded decoded_take(struct decoded *from) {
    struct decoded taken = *from;
    *from = (struct decoded){0};
    return taken;
}

void decoded_free(struct decoded *decoded) {
    array_each (allocation, &decoded->allocations)
        free(*allocation);
    array_free(&decoded->allocations);
    json_decref(decoded->json);
    free(decoded->record);
    *decoded = (struct decoded){0};
}
