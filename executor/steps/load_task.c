#include "common/clock.h"
#include "executor/steps/builtins.h"
#include "executor/steps/earlier_model.h"
#include "executor/table/loader.h"
#include "executor/table/spool.h"
#include "executor/table/text/types.h"

#include <malloc.h>

#define PROGRESS_INTERVAL_MS 100
#define FORESIGHT_SHARE_MIN 0.01
#define FORESIGHT_MARGIN 1.5

struct load {
    struct task *task;
    ARRAY(struct loader *) loaders;  /* by set */
    size_t set;                      /* being read */
    json_t *spec, *types, *findings; /* as in read_options */
    ARRAY(uint32_t) rows;
    uint64_t read_bytes, untold_bytes, told_ms;
    struct scratch_room room; /* before the load */
};

/* The batch's rows that --valid-where chose, or the others. */
static struct picks split_rows(struct load *load, const struct batch *batch, bool held_out) {
    load->rows.count = 0;
    for (size_t i = 0; i < batch->picks.count; i++)
        if (batch->held_out[picked(batch->picks, i)] == held_out)
            array_push(&load->rows, picked(batch->picks, i));
    return (struct picks){load->rows.items, load->rows.count};
}

static bool take_batch(void *context, const struct batch *batch, struct error *error) {
    struct load *load = context;
    struct loader **loaders = load->loaders.items;
    if (load->set != SET_TRAIN || batch->held_out == NULL)
        return loader_add(loaders[load->set], batch, batch->picks, error);
    return loader_add(loaders[SET_TRAIN], batch, split_rows(load, batch, false), error) &&
           loader_add(loaders[SET_HELD_OUT], batch, split_rows(load, batch, true), error);
}

static uint64_t spooled_bytes(const struct load *load) {
    uint64_t bytes = 0;
    array_each (loader, &load->loaders)
        bytes += loader_spooled_bytes(*loader);
    return bytes;
}

/* Judges all that the worker has yet to load by what has been read, so as not to fail at the end.
 * Under --where, the first files say nothing about the others. */
static bool check_room(const struct load *load, struct error *error) {
    const json_t *arguments = task_arguments(load->task);
    uint64_t memory = json_get_int(arguments, "memory", INT64_MAX);
    uint64_t room =
        load->room.is_memory && memory < load->room.free_bytes ? memory : load->room.free_bytes;
    double need = (double)spooled_bytes(load), all = json_get_number(arguments, "worker_bytes", 0);
    bool can_foresee = json_object_get(task_spec(load->task), "where") == NULL &&
                       (double)load->read_bytes >= all * FORESIGHT_SHARE_MIN;
    if (need <= (double)room &&
        (!can_foresee || need * all / (double)load->read_bytes <= FORESIGHT_MARGIN * (double)room))
        return true;
    return fail(error,
                "worker %s needs about %s in its scratch folder%s, and has %s (see --scratch)",
                task_worker_name(load->task),
                format_bytes((uint64_t)(need * all / (double)load->read_bytes)).text,
                load->room.is_memory ? ", which is in memory" : "", format_bytes(room).text);
}

static bool partition_done(void *context, struct reader *reader, struct error *error) {
    struct load *load = context;
    loader_count_dropped(load->loaders.items[load->set], reader->dropped_rows);
    load->read_bytes += reader->partition.end - reader->partition.begin;
    load->untold_bytes += reader->partition.end - reader->partition.begin;
    if (clock_ms() - load->told_ms >= PROGRESS_INTERVAL_MS) {
        task_note(load->task, json_pack("{sI}", "bytes", (json_int_t)load->untold_bytes));
        load->untold_bytes = 0;
        load->told_ms = clock_ms();
    }
    return check_room(load, error);
}

static bool load_share(struct load *load, const json_t *sources, const struct roles *roles,
                       struct error *error) {
    struct task *task = load->task;
    json_t *spec = load->spec;
    size_t share = json_get_int(task_arguments(task), "share", 0);
    for (size_t set = 0; set < spec_set_count(spec); set++) {
        char *path = spool_path(task_scratch(task), share, set);
        array_push(&load->loaders, loader_new(roles, path, set != SET_TRAIN));
        free(path);
    }
    struct read_options options = {.spec = spec,
                                   .types = load->types,
                                   .findings = load->findings,
                                   .wants = roles_want,
                                   .context = roles,
                                   .named = roles->model != NULL ? &roles->features : NULL,
                                   .few_columns = dictionary_count(&roles->features) > 0};
    for (size_t source = 0; source < json_array_size(sources); source++) {
        load->set = source == 0 ? SET_TRAIN : source + spec_holds_rows_out(spec);

        json_t *piece = plan_piece(json_array_get(sources, source),
                                   json_get_number(task_arguments(task), "from", 0),
                                   json_get_number(task_arguments(task), "to", 1));
        bool ok = scan_share(piece, &options,
                             &(struct scan_visitor){take_batch, partition_done, load}, error);
        json_decref(piece);
        if (!ok)
            return false;
    }
    json_t *sets = json_array();
    array_each (loader, &load->loaders)
        json_array_append_new(sets, summary_to_json(loader_summary(*loader)));
    json_t *result = json_pack("{sI so sO}", "share", (json_int_t)share, "sets", sets, "findings",
                               load->findings);
    task_write_json(task, result);
    json_decref(result);
    task_report(task, json_pack("{sI sI}", "bytes", (json_int_t)load->untold_bytes, "spooled",
                                (json_int_t)spooled_bytes(load)));
    return true;
}

bool load_task(struct task *task, struct error *error) {
    struct load load = {task, .findings = json_object(), .told_ms = clock_ms(),
                        .room = scratch_room(task_scratch(task))};
    struct earlier_model earlier;
    struct roles roles;
    json_t *sources = NULL;
    bool ok = earlier_model_read(task_input(task, 1), &earlier, error) &&
              (sources = task_share(task, 0, error)) != NULL;
    roles_init(&roles, task_spec(task), &earlier.schema);
    /* Readers and filters must know the markers of the model that is being continued. */
    load.spec = json_copy((json_t *)task_spec(task));
    if (json_object_get(load.spec, "missing") == NULL && earlier.schema.missing != NULL)
        json_object_set(load.spec, "missing", earlier.schema.missing);
    load.types = types_for_schema(&earlier.schema);
    json_object_update(load.types, json_object_get(task_arguments(task), "types"));
    ok = ok && load_share(&load, sources, &roles, error);
    array_each (loader, &load.loaders)
        loader_free(*loader);
    array_free(&load.loaders);
    array_free(&load.rows);
    json_decref(load.spec);
    json_decref(load.types);
    json_decref(load.findings);
    json_decref(sources);
    roles_free(&roles);
    earlier_model_free(&earlier);
    malloc_trim(0);
    return ok;
}
