#include "executor/boost/xgb.h"

#include "common/alloc.h"
#include "executor/boost/links.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define WARNINGS_MAX 20

/* Like XGBoost's own last error and log callback, these are per thread. */
static _Thread_local json_t *warnings;
static _Thread_local bool has_lost_a_peer;

/* "[12:00:00] WARNING: /src/learner.cc:80: text\nStack trace: ..." gives "text", on one line. */
static char *plain_message(const char *message) {
    const char *end = strstr(message, "Stack trace:");
    end = end ? end : message + strlen(message);
    for (const char *at = message; *message == '[' && at < end && *at != '\n'; at++) {
        size_t digits = *at == ':' ? strspn(at + 1, "0123456789") : 0;
        if (digits > 0 && isalpha(at[-1]) && at[digits + 1] == ':') {
            message = at + digits + 2;
            break;
        }
    }
    char *plain = xmalloc(end - message + 1);
    size_t size = 0;
    for (; message < end; message++)
        if (!isspace((unsigned char)*message))
            plain[size++] = *message;
        else if (size > 0 && plain[size - 1] != ' ')
            plain[size++] = ' ';
    plain[size - (size > 0 && plain[size - 1] == ' ')] = '\0';
    return plain;
}

void xgb_set_error(struct error *error) {
    char *message = plain_message(XGBGetLastError());
    error_set(error, ERROR_FAILED, "XGBoost: %s", message);
    free(message);
    has_lost_a_peer = links_are_broken();
}

bool xgb_lost_a_peer(void) {
    return has_lost_a_peer;
}

void xgb_set_lost_a_peer(bool has_lost) {
    has_lost_a_peer = has_lost;
}

struct short_text xgb_release(void) {
    int major, minor, patch;
    struct short_text release;
    XGBoostVersion(&major, &minor, &patch);
    snprintf(release.text, sizeof(release.text), "%hu.%hu.%hu", (unsigned short)major,
             (unsigned short)minor, (unsigned short)patch);
    return release;
}

bool xgb_is_at_least(int major, int minor) {
    int own_major, own_minor;
    XGBoostVersion(&own_major, &own_minor, NULL);
    return own_major > major || (own_major == major && own_minor >= minor);
}

static void keep_warning(const char *message) {
    char *plain = plain_message(message);
    json_t *text = json_readable(bytes_of_text(plain));
    warnings = warnings ? warnings : json_array();
    bool wanted = strstr(message, "WARNING") && json_array_size(warnings) < WARNINGS_MAX;
    for (size_t i = 0; wanted && i < json_array_size(warnings); i++)
        wanted = !json_equal(text, json_array_get(warnings, i));
    if (wanted)
        json_array_append(warnings, text);
    json_decref(text);
    free(plain);
}

void xgb_keep_warnings(void) {
    XGBRegisterLogCallback(keep_warning);
}

json_t *xgb_take_warnings(void) {
    json_t *taken = warnings ? warnings : json_array();
    warnings = NULL;
    return taken;
}

struct xgb_array xgb_array(const void *data, const char *type, size_t rows, size_t columns) {
    struct xgb_array array;
    char second[24] = "";
    if (columns > 0)
        snprintf(second, sizeof(second), ",%zu", columns);
    snprintf(array.text, sizeof(array.text),
             "{\"data\":[%zu,true],\"shape\":[%zu%s],\"typestr\":\"%s\",\"version\":3}",
             (size_t)data, rows, second, type);
    return array;
}

bool xgb_set_info(DMatrixHandle matrix, const char *field, const void *data, const char *type,
                  size_t rows, size_t columns, struct error *error) {
    return xgb_ok(
        XGDMatrixSetInfoFromInterface(matrix, field, xgb_array(data, type, rows, columns).text),
        error);
}

bool xgb_empty_rows(size_t rows, size_t width, DMatrixHandle *out, struct error *error) {
    uint64_t *starts = xcalloc(rows + 1, sizeof(uint64_t));
    bool ok = xgb_ok(XGDMatrixCreateFromCSR(xgb_array(starts, "<u8", rows + 1, 0).text,
                                            xgb_array(NULL, "<u4", 0, 0).text,
                                            xgb_array(NULL, "<f4", 0, 0).text, width,
                                            "{\"missing\":NaN}", out),
                     error);
    free(starts);
    return ok;
}

const void *xgb_array_data(const json_t *array) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (const void *)json_integer_value(json_array_get(json_object_get(array, "data"), 0));
}

bool xgb_bin_bounds(DMatrixHandle matrix, const uint64_t **starts, const float **bounds,
                    struct error *error) {
    const char *starts_text, *bounds_text;
    if (!xgb_ok(XGDMatrixGetQuantileCut(matrix, "{}", &starts_text, &bounds_text), error))
        return false;
    json_t *starts_array = json_from_bytes(bytes_of_text(starts_text), error);
    json_t *bounds_array = json_from_bytes(bytes_of_text(bounds_text), error);
    *starts = xgb_array_data(starts_array);
    *bounds = xgb_array_data(bounds_array);
    json_decref(starts_array);
    json_decref(bounds_array);
    return *starts != NULL && *bounds != NULL;
}

bool xgb_save(BoosterHandle booster, bool as_json, struct bytes *out, struct error *error) {
    const char *format = as_json ? "{\"format\":\"json\"}" : "{\"format\":\"ubj\"}", *data = NULL;
    bst_ulong size = 0;
    bool ok = xgb_ok(XGBoosterSaveModelToBuffer(booster, format, &size, &data), error);
    *out = (struct bytes){(const uint8_t *)data, size};
    return ok;
}

/* As JSON, since an attribute is text. */
bool xgb_carry(BoosterHandle carrier, const char *attribute, BoosterHandle model,
               struct error *error) {
    struct bytes saved;
    if (model != NULL && !xgb_save(model, true, &saved, error))
        return false;
    char *text = model ? bytes_to_text(saved) : NULL;
    bool ok = xgb_ok(XGBoosterSetAttr(carrier, attribute, text), error);
    free(text);
    return ok;
}

void xgb_replace(BoosterHandle *booster, BoosterHandle next) {
    if (*booster != NULL)
        XGBoosterFree(*booster);
    *booster = next;
}

json_t *xgb_config(BoosterHandle booster, struct error *error) {
    bst_ulong size;
    const char *text;
    if (!xgb_ok(XGBoosterSaveJsonConfig(booster, &size, &text), error))
        return NULL;
    return json_from_bytes(bytes_of_text(text), error);
}

/* Gives the rows and the outputs of each. */
static bool predict(BoosterHandle booster, DMatrixHandle matrix, bool wants_margins,
                    bool is_training, const float **out, const bst_ulong **shape,
                    struct error *error) {
    char config[128];
    snprintf(config, sizeof(config),
             "{\"type\":%d,\"training\":%s,\"iteration_begin\":0,\"iteration_end\":0,"
             "\"strict_shape\":true}",
             wants_margins, is_training ? "true" : "false");
    return xgb_ok(XGBoosterPredictFromDMatrix(booster, matrix, config, shape, &(bst_ulong){0}, out),
                  error);
}

bool xgb_margins(BoosterHandle booster, DMatrixHandle matrix, const float **out, size_t *count,
                 struct error *error) {
    const bst_ulong *shape;
    bool ok = predict(booster, matrix, true, false, out, &shape, error);
    *count = ok ? shape[0] * shape[1] : 0;
    return ok;
}

bool xgb_predictions(BoosterHandle booster, DMatrixHandle matrix, const float **out, size_t *count,
                     struct error *error) {
    const bst_ulong *shape;
    bool ok = predict(booster, matrix, false, false, out, &shape, error);
    *count = ok ? shape[0] * shape[1] : 0;
    return ok;
}

bool xgb_training_margins(BoosterHandle booster, DMatrixHandle matrix, const float **out,
                          size_t *outputs, struct error *error) {
    const bst_ulong *shape;
    bool ok = predict(booster, matrix, true, true, out, &shape, error);
    *outputs = ok ? shape[1] : 0;
    return ok;
}
