#include "executor/score/service.h"

#include "executor/score/outputs.h"
#include "executor/score/scorer_set.h"

struct service {
    struct buffer model;
    json_t *spec; /* that the scorer is open for, or NULL */
    struct scorer_set scorers;
    struct outputs outputs;
    struct buffer row_numbers, *columns;
};

static bool read_message(struct buffer *out) {
    uint64_t size;
    out->size = 0;
    return fread(&size, sizeof(size), 1, stdin) == 1 &&
           (out->size = fread(buffer_reserve(out, size + 1), 1, size, stdin)) == size;
}

/* Frees it. */
static void write_message(struct buffer *message) {
    fwrite(&(uint64_t){message->size}, sizeof(uint64_t), 1, stdout);
    if (message->size > 0)
        fwrite(message->data, 1, message->size, stdout);
    buffer_free(message);
}

static void close_scorer(struct service *service) {
    outputs_free(&service->outputs);
    scorer_set_free(&service->scorers);
    json_decref(service->spec);
    free(service->columns);
    *service = (struct service){service->model};
}

/* Loading the model takes long, so that is done only when the options change. */
static bool open_scorer(struct service *service, json_t *spec, struct error *error) {
    if (json_equal(spec, service->spec))
        return true;
    close_scorer(service);
    service->spec = json_incref(spec);
    service->scorers = (struct scorer_set){NEW(struct scorer), 1};
    if (scorer_open(service->scorers.items, buffer_bytes(&service->model), spec, error) &&
        scorer_set_prepare(&service->scorers, error) &&
        outputs_open(&service->outputs, service->scorers.items, error)) {
        service->columns = xcalloc(service->outputs.columns.count, sizeof(struct buffer));
        return true;
    }
    close_scorer(service);
    return false;
}

static bool score_rows(void *context, const struct batch *batch, struct picks picks,
                       struct error *error) {
    struct service *service = context;
    struct outputs *outputs = &service->outputs;
    struct scores scores;
    if (!scorer_run(service->scorers.items, batch, picks, outputs->type, &scores, error))
        return false;
    outputs_fill(outputs, scores, picks.count);
    for (size_t i = 0; i < picks.count; i++)
        buffer_append(&service->row_numbers, &(uint64_t){frame_batch_row(batch) + picked(picks, i)},
                      sizeof(uint64_t));
    for (size_t i = 0; i < outputs->columns.count; i++)
        buffer_append(&service->columns[i],
                      i < outputs->names_class ? outputs->best.items
                                               : outputs->columns.items[i].values,
                      picks.count * sizeof(float));
    return true;
}

static bool score_batch(void *context, const struct batch *batch, struct error *error) {
    struct service *service = context;
    return scorer_run_in_steps(service->scorers.items, batch, service->outputs.per_row, score_rows,
                               service, error);
}

static json_t *describe_classes(const struct service *service) {
    const struct column *classes = &service->outputs.classes.column;
    json_t *names = json_array();
    for (size_t i = 0; i < service->scorers.items->groups; i++)
        json_array_append_new(names, classes->field.kind == KIND_TEXT
                                         ? json_readable(column_text(classes, i))
                                         : json_integer(((const int64_t *)classes->values)[i]));
    return names;
}

static void take_warnings(json_t *warnings, const json_t *withdrawn, json_t *texts) {
    const char *text;
    const json_t *unused;
    json_object_foreach (warnings, text, unused)
        if (json_object_get(withdrawn, text) == NULL)
            json_array_append_new(texts, json_string(text));
    json_object_clear(warnings);
}

static json_t *describe_scores(const struct service *service) {
    struct scorer *scorer = service->scorers.items;
    json_t *columns = json_array(), *warnings = json_array();
    array_each (name, &service->outputs.names)
        json_array_append_new(columns, json_readable(bytes_of_text(*name)));
    take_warnings(scorer->warnings, scorer->withdrawn, warnings);
    take_warnings(service->scorers.options.warnings, scorer->withdrawn, warnings);
    json_t *answer = json_pack("{so so* so so}", "columns", columns, "classes",
                               service->outputs.names_class ? describe_classes(service) : NULL,
                               "warnings", warnings, "unseen", json_copy(scorer->unseen));
    json_object_clear(scorer->unseen);
    return answer;
}

static void answer(struct service *service, struct bytes spec_text, struct bytes partition) {
    struct error error;
    json_t *spec = json_from_bytes(spec_text, &error);
    bool ok = spec != NULL && open_scorer(service, spec, &error) &&
              (partition.size == 0 ||
               scan_frame(partition, &service->scorers.options,
                          &(struct scan_visitor){score_batch, NULL, service}, &error));
    json_t *head = ok ? describe_scores(service)
                      : json_pack("{si so}", "status", error.code, "failure",
                                  json_readable(bytes_of_text(error.message)));
    struct buffer text = {0};
    json_write(&text, head);
    write_message(&text);
    void (*dispose)(struct buffer *) = ok ? write_message : buffer_free;
    dispose(&service->row_numbers);
    for (size_t i = 0; i < service->outputs.columns.count; i++)
        dispose(&service->columns[i]);
    fflush(stdout);
    json_decref(head);
    json_decref(spec);
}

int scoring_service_main(void) {
    struct service service = {0};
    struct buffer spec = {0}, partition = {0};
    /* XGBoost would print them into the answers. */
    xgb_keep_warnings();
    bool has_model = read_message(&service.model);
    while (has_model && read_message(&spec) && read_message(&partition))
        answer(&service, buffer_bytes(&spec), buffer_bytes(&partition));
    close_scorer(&service);
    json_decref(xgb_take_warnings());
    buffer_free(&service.model);
    buffer_free(&spec);
    buffer_free(&partition);
    return 0;
}
