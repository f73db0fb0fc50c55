#include "executor/steps/earlier_model.h"
#include "executor/steps/pieces.h"
#include "executor/steps/spooled_share.h"
#include "executor/steps/summaries.h"
#include "executor/table/loader.h"
#include "executor/table/spool.h"
#include "executor/table/text/types.h"

#include <sys/param.h>

#define FORESIGHT_SHARE_MIN 0.01
#define FORESIGHT_MARGIN 1.5

struct load {
    struct task *task;
    const struct load_arguments *arguments;
    struct pieces pieces;
    struct roles roles;
    json_t *spec, *types;     /* as in read_options */
    struct scratch_room room; /* before the load */
    size_t set_count;
    uint64_t *rows; /* by set, and then by piece */
    /* Of the partitions that have ended. */
    _Atomic uint64_t spooled_bytes, read_bytes;
};

/* One piece of it. */
struct spooling {
    struct load *load;
    ARRAY(struct loader *) loaders; /* by set */
    size_t set;                     /* being read */
    ARRAY(uint32_t) rows;
    uint64_t counted_bytes; /* in load->spooled_bytes */
};

/* The batch's rows that --valid-where chose, or the others. */
static struct picks split_rows(struct spooling *spooling, const struct batch *batch,
                               bool held_out) {
    spooling->rows.count = 0;
    for (size_t i = 0; i < batch->picks.count; i++)
        if (batch->held_out[picked(batch->picks, i)] == held_out)
            array_push(&spooling->rows, picked(batch->picks, i));
    return (struct picks){spooling->rows.items, spooling->rows.count};
}

static bool take_batch(void *context, const struct batch *batch, struct error *error) {
    struct spooling *spooling = context;
    struct loader **loaders = spooling->loaders.items;
    if (spooling->set != SET_TRAIN || batch->held_out == NULL)
        return loader_add(loaders[spooling->set], batch, batch->picks, error);
    return loader_add(loaders[SET_TRAIN], batch, split_rows(spooling, batch, false), error) &&
           loader_add(loaders[SET_HELD_OUT], batch, split_rows(spooling, batch, true), error);
}

/* Judges all that the worker has yet to load by what has been read, so as not to fail at the end.
 * Under --where, the first files say nothing about the others, and a frame has no size. */
static bool check_room(const struct load *load, struct error *error) {
    uint64_t room = load->room.is_memory ? MIN(task_memory_bytes(load->task), load->room.free_bytes)
                                         : load->room.free_bytes;
    double need = (double)load->spooled_bytes, read = (double)load->read_bytes,
           all = load->arguments->worker_unread_bytes;
    double foreseen = read > 0 ? need * all / read : need;
    bool can_foresee =
        json_object_get(load->spec, "where") == NULL && read >= all * FORESIGHT_SHARE_MIN;
    if (need <= (double)room && (!can_foresee || foreseen <= FORESIGHT_MARGIN * (double)room))
        return true;
    return fail(error,
                "worker %s needs about %s in its scratch folder%s, and has %s (see --scratch)",
                task_worker_name(load->task), format_bytes((uint64_t)foreseen).text,
                load->room.is_memory ? ", which is in memory" : "", format_bytes(room).text);
}

static bool partition_done(void *context, struct reader *reader, struct error *error) {
    struct spooling *spooling = context;
    uint64_t bytes = 0;
    array_each (loader, &spooling->loaders)
        bytes += loader_spooled_bytes(*loader);
    loader_count_dropped(spooling->loaders.items[spooling->set], reader->dropped_rows);
    spooling->load->read_bytes += reader->partition.end - reader->partition.begin;
    spooling->load->spooled_bytes += bytes - spooling->counted_bytes;
    spooling->counted_bytes = bytes;
    return check_room(spooling->load, error);
}

/* Takes `findings`. */
static bool describe_spools(const struct spooling *spooling, struct piece *piece, json_t *findings,
                            struct error *error) {
    const struct load *load = spooling->load;
    json_t *sets = json_array(), *result = summaries_json(json_incref(sets), findings);
    bool ok = true;
    for (size_t set = 0; ok && set < load->set_count; set++) {
        const struct summary *summary = loader_summary(spooling->loaders.items[set]);
        struct spool_name name = {load->arguments->number, piece->index, set};
        load->rows[set * load->pieces.count + piece->index] = summary->rows;
        json_array_append_new(sets, summary_to_json(summary));
        ok = summary->rows == 0 ||
             spool_layout_write(task_scratch(load->task), name, summary, error);
    }
    piece_write_json(piece, result);
    json_decref(result);
    json_decref(sets);
    return ok;
}

static bool load_piece(void *context, struct piece *piece, struct error *error) {
    struct load *load = context;
    const struct roles *roles = &load->roles;
    struct spooling spooling = {load};
    for (size_t set = 0; set < load->set_count; set++) {
        char *path = spool_path(task_scratch(load->task),
                                (struct spool_name){load->arguments->number, piece->index, set});
        array_push(&spooling.loaders, loader_new(roles, path, set != SET_TRAIN));
        free(path);
    }
    struct read_options options = {.spec = load->spec,
                                   .types = load->types,
                                   .findings = json_object(),
                                   .wants = roles_want,
                                   .context = roles,
                                   .named = roles->model != NULL ? &roles->features : NULL,
                                   .few_columns = dictionary_count(&roles->features) > 0};
    bool ok = true;
    for (size_t source = 0; ok && source < json_array_size(piece->sources); source++) {
        spooling.set = source == 0 ? SET_TRAIN : source + spec_holds_rows_out(load->spec);
        ok = piece_scan(piece, source, &options,
                        &(struct scan_visitor){take_batch, partition_done, &spooling}, error);
    }
    ok = ok && describe_spools(&spooling, piece, json_incref(options.findings), error);
    json_decref(options.findings);
    array_each (loader, &spooling.loaders)
        loader_free(*loader);
    array_free(&spooling.loaders);
    array_free(&spooling.rows);
    return ok;
}

static bool describe_share(const struct load *load, const struct summaries *summaries,
                           struct error *error) {
    const char *scratch = task_scratch(load->task);
    struct buffer text = {0};
    summaries_to_text(summaries, &text);
    bool ok = share_summary_write(scratch, load->arguments->number, buffer_bytes(&text), error);
    for (size_t set = 0; ok && set < load->set_count; set++)
        ok = spool_index_write(scratch, load->arguments->number, set,
                               load->rows + set * load->pieces.count, load->pieces.count, error);
    buffer_free(&text);
    return ok;
}

static bool load_share(struct load *load, struct error *error) {
    struct summaries summaries = {0};
    bool ok = pieces_open(&load->pieces, load->task, &load->arguments->share, true, error);
    load->rows = xcalloc(load->set_count * load->pieces.count + 1, sizeof(uint64_t));
    ok = ok && pieces_read(&load->pieces, 0, load_piece, load, error) &&
         pieces_collect(&load->pieces, summaries_append, &summaries, error) &&
         describe_share(load, &summaries, error);
    summaries_free(&summaries);
    free(load->rows);
    pieces_close(&load->pieces);
    return ok &&
           spooled_share_deliver(load->task, load->arguments->number, load->spooled_bytes, error);
}

bool load_step(struct task *task, const struct load_arguments *arguments, struct error *error) {
    share_files_remove(task_scratch(task), arguments->earlier_number);
    struct load load = {task, arguments, .room = scratch_room(task_scratch(task)),
                        .set_count = spec_set_count(task_spec(task))};
    struct earlier_model earlier;
    json_t *given_types = NULL;
    bool ok = earlier_model_read(arguments->earlier_model.bytes, &earlier, error) &&
              input_read_json(arguments->types, &given_types, error);
    roles_init(&load.roles, task_spec(task), &earlier.schema);
    /* Readers and filters must know the markers of the model that is being continued. */
    load.spec = json_copy((json_t *)task_spec(task));
    if (json_object_get(load.spec, "missing") == NULL && earlier.schema.missing != NULL)
        json_object_set(load.spec, "missing", earlier.schema.missing);
    load.types = types_for_schema(&earlier.schema);
    json_object_update(load.types, given_types);
    ok = ok && load_share(&load, error);
    json_decref(load.spec);
    json_decref(load.types);
    json_decref(given_types);
    roles_free(&load.roles);
    earlier_model_free(&earlier);
    return ok;
}
