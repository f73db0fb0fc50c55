#include "proto/search.h"

#include "common/array.h"
#include "common/hash.h"
#include "common/text.h"

#include <math.h>

#define LOG_SUFFIX ":log"
/* Random trials are all different, unless this many draws for each cannot make them so. */
#define DRAWS_PER_TRIAL 100

/* One --search. */
struct axis {
    char *key;
    json_t *values; /* of a list; NULL for a range */
    double low, high;
    bool is_whole, is_logarithmic;
};

typedef ARRAY(struct axis) axis_list;

static char *trimmed(const char *start, const char *end) {
    while (start < end && *start == ' ')
        start++;
    while (end > start && end[-1] == ' ')
        end--;
    return xstrndup(start, end - start);
}

/* Commas inside brackets belong to the value, as in "(1,0),(0,1)". */
static bool parse_list(const char *text, struct axis *axis, struct error *error) {
    axis->values = json_array();
    int depth = 0;
    for (const char *at = text;; at++) {
        depth += *at == '\0' ? 0 : (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
        if (*at != '\0' && (*at != ',' || depth > 0))
            continue;
        char *value = trimmed(text, at);
        bool ok = (*value != '\0' || fail_usage(error, "a value is empty")) &&
                  (!json_has_text(axis->values, value) ||
                   fail_usage(error, "%s is listed twice", value)) &&
                  (strstr(value, "..") == NULL ||
                   fail_usage(error, "give a list or one range, not both")) &&
                  (json_array_size(axis->values) < SEARCH_TRIALS_MAX ||
                   fail_usage(error, "a list has at most %d values", SEARCH_TRIALS_MAX));
        json_array_append_new(axis->values, json_string(value));
        free(value);
        if (!ok || *at == '\0')
            return ok;
        text = at + 1;
    }
}

static bool parse_end(const char *start, const char *end, double *out, bool *is_whole) {
    char *text = trimmed(start, end);
    int64_t integer;
    bool ok = text_to_number(text, out) && fabs(*out) <= 1e15;
    *is_whole &= text_to_integer(text, &integer);
    free(text);
    return ok;
}

static bool parse_range(const char *text, struct axis *axis, struct error *error) {
    const char *dots = strstr(text, ".."), *end = text + strlen(text);
    axis->is_logarithmic = text_ends_with(dots, LOG_SUFFIX);
    axis->is_whole = true;
    end -= axis->is_logarithmic ? strlen(LOG_SUFFIX) : 0;
    if (dots[2] == '.' || !parse_end(text, dots, &axis->low, &axis->is_whole) ||
        !parse_end(dots + 2, end, &axis->high, &axis->is_whole))
        return fail_usage(error, "write a range as 3..9, 0.5..1.0 or 0.01..0.3" LOG_SUFFIX);
    if (axis->low >= axis->high)
        return fail_usage(error, "the range is %s", axis->low > axis->high ? "reversed" : "empty");
    return !axis->is_logarithmic || axis->low > 0 ||
           fail_usage(error, "a logarithmic range must start above 0");
}

static bool parse_axis(const char *text, axis_list *axes, struct error *error) {
    const char *equals = strchr(text, '=');
    if (equals == NULL || equals == text + strspn(text, " "))
        return fail_usage(error, "write KEY=A,B,C or KEY=LOW..HIGH, such as max_depth=4,6,8");
    array_push(axes, (struct axis){trimmed(text, equals)});
    struct axis *axis = &axes->items[axes->count - 1];
    for (const struct axis *other = axes->items; other < axis; other++)
        if (strcmp(other->key, axis->key) == 0)
            return fail_usage(error, "%s is searched twice", axis->key);
    if (strcmp(axis->key, "eval_metric") == 0)
        return fail_usage(error, "trials with different metrics cannot be compared");
    bool is_range = strstr(equals, "..") != NULL && strchr(equals, ',') == NULL;
    return is_range ? parse_range(equals + 1, axis, error) : parse_list(equals + 1, axis, error);
}

static double axis_size(const struct axis *axis) {
    return axis->values     ? (double)json_array_size(axis->values)
           : axis->is_whole ? axis->high - axis->low + 1
                            : INFINITY;
}

static json_t *axis_value(const struct axis *axis, size_t index) {
    return axis->values ? json_incref(json_array_get(axis->values, index))
                        : json_sprintf("%.0f", axis->low + (double)index);
}

/* With as few digits as tell a few thousand values apart, so that people can read and retype it. */
static json_t *axis_draw(const struct axis *axis, uint64_t *random) {
    if (axis->values != NULL)
        return axis_value(axis, random_below(random, json_array_size(axis->values)));
    double unit = random_unit(random), high = axis->high + axis->is_whole;
    double value = axis->is_logarithmic ? axis->low * pow(high / axis->low, unit)
                                        : axis->low + (high - axis->low) * unit;
    if (axis->is_whole)
        return json_sprintf("%.0f", fmin(floor(value), axis->high) + 0.0);
    char text[32];
    for (int digits = 4; digits <= 17; digits++) {
        snprintf(text, sizeof(text), "%.*g", digits, value);
        double shown = strtod(text, NULL);
        if (shown >= axis->low && shown <= high && fabs(shown - value) < (high - axis->low) / 1000)
            break;
    }
    return json_string(text);
}

/* The last axis changes fastest. */
static json_t *whole_grid(const axis_list *axes, size_t count) {
    json_t *trials = json_array();
    for (size_t trial = 0; trial < count; trial++) {
        json_t *params = json_object();
        size_t stride = count;
        array_each (axis, axes) {
            size_t size = (size_t)axis_size(axis);
            stride /= size;
            json_object_set_new(params, axis->key, axis_value(axis, trial / stride % size));
        }
        json_array_append_new(trials, params);
    }
    return trials;
}

static json_t *random_trials(const axis_list *axes, size_t count, uint64_t random) {
    json_t *trials = json_array(), *seen = json_object();
    struct buffer text = {0};
    for (size_t draw = 0; draw < count * DRAWS_PER_TRIAL && json_array_size(trials) < count;
         draw++) {
        json_t *params = json_object();
        array_each (axis, axes)
            json_object_set_new(params, axis->key, axis_draw(axis, &random));
        text.size = 0;
        json_write(&text, params);
        if (json_object_get(seen, buffer_text(&text)) == NULL)
            json_array_append(trials, params);
        json_object_set_new(seen, buffer_text(&text), params);
    }
    buffer_free(&text);
    json_decref(seen);
    return trials;
}

/* Each change of max_bin rebuilds the matrices. */
static void group_by_bins(json_t *trials) {
    for (size_t next = 1, i = 1; next < json_array_size(trials);) {
        const json_t *bins = json_object_get(json_array_get(trials, next - 1), "max_bin");
        json_t *trial = json_array_get(trials, i);
        if (trial == NULL || bins == NULL) {
            i = ++next;
        } else if (json_equal(bins, json_object_get(trial, "max_bin"))) {
            json_array_insert(trials, next++, trial);
            json_array_remove(trials, ++i);
        } else {
            i++;
        }
    }
}

static json_t *choose_trials(const json_t *spec, const axis_list *axes, struct error *error) {
    double points = 1;
    bool has_range = false;
    array_each (axis, axes) {
        points *= axis_size(axis);
        has_range |= axis->values == NULL;
    }
    int64_t count = json_get_int(spec, "trials", has_range ? SEARCH_TRIALS_DEFAULT : 0);
    if (count == 0 && points > SEARCH_TRIALS_MAX) {
        error_set(error, ERROR_USAGE,
                  "--search: the grid has %.0f points, and the most is %d: sample it with --trials",
                  points, SEARCH_TRIALS_MAX);
        return NULL;
    }
    json_t *trials = count == 0 || points <= (double)count
                         ? whole_grid(axes, (size_t)points)
                         : random_trials(axes, count, json_get_int(spec, "seed", 0));
    group_by_bins(trials);
    return trials;
}

json_t *search_trials(const json_t *spec, struct error *error) {
    const json_t *texts = json_object_get(spec, "search");
    axis_list axes = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(texts); i++) {
        const char *text = json_string_value(json_array_get(texts, i));
        ok = parse_axis(text, &axes, error) || fail_in(error, "--search %.200s", text);
    }
    json_t *trials = ok ? choose_trials(spec, &axes, error) : NULL;
    array_each (axis, &axes) {
        free(axis->key);
        json_decref(axis->values);
    }
    array_free(&axes);
    return trials;
}

json_t *search_parameter_sets(const json_t *spec, json_t *params) {
    json_t *sets = json_object_get(spec, "search") ? search_trials(spec, &(struct error){0})
                                                   : json_pack("[{}]");
    json_t *set;
    size_t index;
    json_array_foreach (sets, index, set)
        json_object_update_missing(set, params);
    return sets;
}

float trial_badness(const json_t *trial) {
    float score = (float)json_get_number(trial, "score", NAN);
    if (isnan(score) || json_text_is(trial, "state", "failed"))
        return INFINITY;
    return json_get_bool(trial, "higher_is_better") ? -score : score;
}
