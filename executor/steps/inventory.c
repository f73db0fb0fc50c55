/* Recording the files of a job with --job-key, and comparing them later.
 *
 * An inventory is {"inputs": {name: state}, "outputs": {name: state}}. It reaches the journal, so
 * names are without their secrets. A state is a size with a version or a time of change. */
#include "common/url.h"
#include "executor/boost/model.h"
#include "executor/lake/tables.h"
#include "executor/steps/functions.h"
#include "executor/store/identity.h"
#include "executor/table/filter.h"
#include "proto/job_files.h"
#include "proto/job_options.h"

#include <inttypes.h>

static json_t *state_of(const struct store_entry *entry, const char *earlier) {
    char *text = xasprintf("%s%" PRIu64 " %" PRIu64 " %s;", earlier ? earlier : "", entry->size,
                           entry->file.modified_ns, entry->version);
    json_t *state = json_readable(bytes_of_text(text));
    free(text);
    return state;
}

/* Web addresses that differ only in their queries share a name, and their states are joined. */
static void add_states(json_t *states, const struct store_listing *listing) {
    array_each (entry, &listing->entries) {
        struct shown_url name = url_shown(entry->path);
        if (entry->table == NULL)
            json_object_set_new(states, name.text,
                                state_of(entry, json_get_text(states, name.text)));
    }
}

/* Then the job has itself replaced the model that it began with. */
static bool model_is_init(const json_t *spec) {
    const char *model = json_get_text(spec, "model");
    struct store_entry init = {.path = (char *)json_get_text(spec, "init")};
    if (model == NULL || init.path == NULL || !path_is_url(model))
        return false;
    struct store_target target = store_target_of(model);
    bool is_it = store_target_is(&target, &init);
    store_target_free(&target);
    return is_it;
}

static bool add_data(const json_t *spec, const json_t *paths, json_t *states, struct error *error) {
    struct store_listing listing = {0};
    json_t *snapshots = json_object(), *snapshot;
    const char *name;
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(paths); i++)
        ok = table_or_files_list(spec, json_string_value(json_array_get(paths, i)), snapshots,
                                 &listing, error);
    json_object_foreach (snapshots, name, snapshot)
        json_object_set_new(states, name, snapshot_describe(snapshot));
    json_decref(snapshots);
    ok = ok && (listing.entries.count == 0 || filter_listing(spec, &listing, error));
    add_states(states, &listing);
    store_listing_free(&listing);
    return ok;
}

/* The scheduler itself compares the models that were uploaded. */
static bool add_models(const json_t *spec, const char *option, json_t *states,
                       struct error *error) {
    json_t *paths = spec_values(spec, option);
    struct store_listing listing = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        ok = !path_is_url(path) || store_list(path, &listing, error);
    }
    add_states(states, &listing);
    store_listing_free(&listing);
    json_decref(paths);
    return ok;
}

static bool list_inputs(const json_t *spec, json_t *states, struct error *error) {
    bool has_files = spec_dataset(spec) == NULL;
    return (!has_files || (add_data(spec, json_object_get(spec, "data"), states, error) &&
                           add_data(spec, json_object_get(spec, "valid"), states, error))) &&
           (!spec_scores_models(spec) || add_models(spec, "model", states, error)) &&
           (model_is_init(spec) || add_models(spec, "init", states, error));
}

static bool list_outputs(const json_t *spec, struct store_listing *listing, struct error *error) {
    const char *out = json_get_text(spec, "out");
    char *marker = store_join(out, "_SUCCESS");
    bool has_marker = json_object_get(spec, "data") != NULL && output_form_of(out) == OUTPUT_FOLDER;
    bool ok = store_list_output(out, listing, error) &&
              (!has_marker || store_list_output(marker, listing, error));
    free(marker);
    return ok;
}

bool inventory_step(struct task *task, const struct inventory_arguments *arguments,
                    struct error *error) {
    bool has_ended = arguments->inputs.is_present;
    json_t *inventory = has_ended ? json_from_bytes(arguments->inputs.bytes, error) : json_object();
    json_t *states = json_object();
    struct store_listing outputs = {0};
    bool ok = inventory != NULL && (has_ended ? list_outputs(task_spec(task), &outputs, error)
                                              : list_inputs(task_spec(task), states, error));
    add_states(states, &outputs);
    json_object_set_new(inventory, has_ended ? "outputs" : "inputs", states);
    ok = ok && task_attach_json(task, inventory, error);
    store_listing_free(&outputs);
    json_decref(inventory);
    return ok;
}

static bool check_inputs(const json_t *spec, const json_t *before, struct error *error) {
    json_t *now = json_object();
    const char *name;
    const json_t *state;
    bool ok = list_inputs(spec, now, error);
    if (!ok)
        error->code = ERROR_FAILED;
    json_object_foreach ((json_t *)before, name, state)
        if (ok && !json_equal(state, json_object_get(now, name)))
            ok = fail_usage(error, "%s has %s", name,
                            json_object_get(now, name) ? "changed" : "gone");
    json_object_foreach (now, name, state)
        if (ok && json_object_get(before, name) == NULL)
            ok = fail_usage(error, "%s has been added", name);
    json_decref(now);
    return ok;
}

static bool deliver_model(const json_t *spec, struct bytes model, struct error *error) {
    const char *path = json_get_text(spec, "model");
    struct buffer there = {0};
    bool exists = store_get(path, MODEL_BYTES_MAX, &there, error);
    bool is_in_place = exists && bytes_equal(buffer_bytes(&there), model);
    buffer_free(&there);
    if (exists && !is_in_place && model_is_init(spec))
        return fail_usage(error, "--init %s has changed", url_shown(path).text);
    return is_in_place || store_put(path, model, error);
}

/* Predictions go only into an empty folder, so what is left of them makes way. If anything else is
 * there, all stays, and the job will name it. */
static bool clear_remains(const struct store_listing *listing, const json_t *now,
                          const json_t *before, struct error *error) {
    const char *name;
    const json_t *state;
    json_object_foreach ((json_t *)now, name, state)
        if (!json_equal(state, json_object_get(before, name)))
            return true;
    /* The marker of a finished folder comes last in the listing, and goes first. */
    for (size_t i = listing->entries.count; i-- > 0;)
        if (!store_remove(listing->entries.items[i].path, error))
            return false;
    return true;
}

/* `before` is NULL if the output was not recorded, and then any is taken for it. */
static bool check_output(const json_t *spec, const json_t *before, bool *is_lacking,
                         struct error *error) {
    struct store_listing listing = {0};
    json_t *now = json_object();
    bool ok = list_outputs(spec, &listing, error);
    add_states(now, &listing);
    *is_lacking = listing.entries.count == 0;
    const char *name;
    const json_t *state;
    json_object_foreach ((json_t *)before, name, state)
        *is_lacking |= !json_equal(state, json_object_get(now, name));
    if (ok && *is_lacking && json_object_get(spec, "data") != NULL)
        ok = clear_remains(&listing, now, before, error);
    store_listing_free(&listing);
    json_decref(now);
    return ok;
}

bool recheck_step(struct task *task, const struct recheck_arguments *arguments,
                  struct error *error) {
    const json_t *spec = task_spec(task);
    struct bytes recorded = arguments->inventory.bytes, model = arguments->model.bytes;
    json_t *inventory = recorded.size > 0 ? json_from_bytes(recorded, error) : NULL;
    bool lacks_output = false;
    bool ok =
        (recorded.size == 0 ||
         (inventory != NULL && check_inputs(spec, json_object_get(inventory, "inputs"), error))) &&
        (model.size == 0 || deliver_model(spec, model, error)) &&
        (json_get_text(spec, "out") == NULL ||
         check_output(spec, json_object_get(inventory, "outputs"), &lacks_output, error));
    task_report(task, STEP_REPORT(RECHECK, lacks_output));
    json_decref(inventory);
    return ok;
}
