/* The tables of `copse evaluate`, from its "done" event. */
#include "client/cli/cli.h"

#include "client/cli/text_table.h"

static struct short_text format_score(const json_t *score) {
    struct short_text text = {"-"};
    if (json_is_number(score))
        snprintf(text.text, sizeof(text.text), "%.6g", json_number_value(score));
    return text;
}

static const char *segment_name(const json_t *scope) {
    return json_get_text(scope, "segment") ? json_get_text(scope, "segment") : "(missing)";
}

static void add_scores(struct text_table *table, json_t *names, const json_t *model) {
    const char *name;
    const json_t *unused;
    json_object_foreach (names, name, unused)
        text_table_add(
            table, "%s",
            model ? format_score(json_object_get(json_object_get(model, "metrics"), name)).text
                  : name);
}

/* For the columns that `first` describes, and then one for each metric. The caller frees it. */
static char *sides_of(const char *first, const json_t *names) {
    char *sides = xasprintf("%s%*s", first, (int)json_object_size(names), "");
    memset(sides + strlen(first), 'r', json_object_size(names));
    return sides;
}

static void print_models(const json_t *models, json_t *names) {
    char *sides = sides_of("l", names);
    struct text_table table = {sides};
    text_table_add(&table, "model");
    add_scores(&table, names, NULL);
    for (size_t i = 0; i < json_array_size(models); i++) {
        text_table_add(&table, "%s", json_get_text(json_array_get(models, i), "model"));
        add_scores(&table, names, json_array_get(models, i));
    }
    text_table_print(&table, stdout, "  ");
    free(sides);
}

static void print_segments(const json_t *segments, const json_t *models, json_t *names) {
    char *sides = sides_of("lrl", names);
    struct text_table table = {sides};
    size_t index;
    const json_t *segment;
    text_table_add_headings(&table, "segment\trows\tmodel");
    add_scores(&table, names, NULL);
    json_array_foreach (segments, index, segment) {
        for (size_t i = 0; i < json_array_size(models); i++) {
            text_table_add(&table, "%s", segment_name(segment));
            text_table_add(&table, "%s", format_count(json_get_int(segment, "rows", 0)).text);
            text_table_add(&table, "%s", json_get_text(json_array_get(models, i), "model"));
            add_scores(&table, names, json_array_get(json_object_get(segment, "models"), i));
        }
    }
    putchar('\n');
    text_table_print(&table, stdout, "  ");
    free(sides);
}

static void print_difference(json_t *difference) {
    struct text_table table = {"lrrr"};
    const char *name;
    const json_t *one;
    text_table_add_headings(&table, "last less first\tdifference\t95% from\tto");
    json_object_foreach (difference, name, one) {
        text_table_add(&table, "%s", name);
        text_table_add(&table, "%s", format_score(json_object_get(one, "value")).text);
        text_table_add(&table, "%s", format_score(json_object_get(one, "low")).text);
        text_table_add(&table, "%s", format_score(json_object_get(one, "high")).text);
    }
    putchar('\n');
    text_table_print(&table, stdout, "  ");
}

static void print_verdict(const json_t *verdict) {
    const json_t *failures = json_object_get(verdict, "failures"), *failure;
    int64_t unjudged = json_get_int(verdict, "unjudged_segments", 0),
            unshown =
                json_get_int(verdict, "failure_count", 0) - (int64_t)json_array_size(failures);
    size_t index;
    print_inert(stdout, "%s: %s", json_get_bool(verdict, "passed") ? "Passed" : "Failed",
                json_get_text(verdict, "requirement"));
    json_array_foreach (failures, index, failure) {
        bool is_segment = json_object_get(failure, "segment") != NULL;
        print_inert(stdout, "  %s%s: %s against %s", is_segment ? "segment " : "all rows",
                    is_segment ? segment_name(failure) : "",
                    format_score(json_object_get(failure, "score")).text,
                    format_score(json_object_get(failure, "bound")).text);
    }
    if (unshown > 0)
        print_inert(stdout, "  and %s more", format_count(unshown).text);
    if (unjudged > 0)
        print_inert(stdout, "  not judged in %s segment%s, where the metric has no value",
                    format_count(unjudged).text, plural(unjudged));
}

void evaluation_print(const json_t *done) {
    const json_t *models = json_object_get(done, "models"), *item;
    json_t *names = json_object();
    size_t index;
    json_array_foreach (models, index, item)
        json_object_update_missing(names, json_object_get(item, "metrics"));
    print_models(models, names);
    if (json_object_size(json_object_get(done, "difference")) > 0)
        print_difference(json_object_get(done, "difference"));
    if (json_object_get(done, "segments") != NULL)
        print_segments(json_object_get(done, "segments"), models, names);
    json_array_foreach (json_object_get(done, "requirements"), index, item)
        print_verdict(item);
    json_decref(names);
}
