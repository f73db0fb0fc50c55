#include "common/hash.h"
#include "common/text.h"
#include "common/url.h"
#include "executor/boost/xgb.h"
#include "executor/lake/tables.h"
#include "executor/source/input_list.h"
#include "executor/source/plan.h"
#include "executor/source/pruning.h"
#include "executor/source/sample.h"
#include "executor/source/sources.h"
#include "executor/steps/functions.h"
#include "proto/frames.h"
#include "proto/release.h"

struct planning {
    const json_t *spec;
    ARRAY(uint32_t) threads; /* by worker */
    json_t *shares;          /* by source, and then by worker */
    json_t *inputs, *snapshots;
    uint64_t files, bytes;
    size_t repeats;
    uint64_t sample_bytes;
    struct sampled_bytes data, valid;
    uint64_t fingerprint; /* of all names, sizes and versions */
    uint64_t times;       /* a hash of when local files were changed */
};

/* Frees the listing as soon as it can, since a table's may be long. */
static void deal(struct planning *planning, struct store_listing *listing) {
    bool *is_filtered_out =
        planning->threads.count > 1 ? listing_find_filtered_out(planning->spec, listing) : NULL;
    json_t *files = json_array();
    for (size_t i = 0; i < listing->entries.count; i++)
        json_array_append_new(files, json_null());
    /* A table may have hundreds of thousands of files, so each entry makes room for the next. */
    for (size_t i = listing->entries.count; i-- > 0;) {
        json_array_set_new(files, i,
                           plan_whole_file(&listing->entries.items[i],
                                           is_filtered_out != NULL && is_filtered_out[i]));
        store_listing_cut(listing, i);
    }
    json_array_append_new(planning->shares,
                          plan_deal(files, planning->threads.items, planning->threads.count));
    json_decref(files);
    free(is_filtered_out);
}

static void deal_sample(struct planning *planning, const struct store_listing *listing) {
    bool *is_filtered_out = listing_find_filtered_out(planning->spec, listing);
    struct sampled_bytes *sampled =
        json_array_size(planning->shares) == 0 ? &planning->data : &planning->valid;
    uint64_t all_bytes;
    json_t *share = sample_of_listing(listing, is_filtered_out, planning->sample_bytes, &all_bytes);
    sampled->dealt += plan_bytes(share);
    sampled->all += all_bytes;
    json_array_append_new(planning->shares,
                          plan_deal(share, planning->threads.items, planning->threads.count));
    json_decref(share);
    free(is_filtered_out);
}

/* Its deleted rows and, for the first file, the table's columns. Signatures in paths would change
 * it. */
static uint64_t hash_table_file(const struct store_entry *entry, bool is_first) {
    struct buffer text = {0};
    json_t *notes = json_loads(entry->table_notes, JSON_ALLOW_NUL, NULL), *delete;
    size_t index;
    json_write(&text, is_first ? entry->table : json_null());
    json_array_foreach (json_object_get(notes, "deletes"), index, delete) {
        const char *key;
        json_t *value;
        json_object_foreach (delete, key, value)
            buffer_printf(&text, "%s %lld ",
                          url_shown(json_is_string(value) ? json_string_value(value) : "").text,
                          json_integer_value(value));
    }
    uint64_t hash = hash_bytes(buffer_bytes(&text));
    buffer_free(&text);
    json_decref(notes);
    return hash;
}

/* `paths` is one path or an array of them. A frame has no files, as the scheduler deals it. */
static bool plan_source(struct planning *planning, const json_t *paths, struct error *error) {
    struct store_listing listing = {0};
    const char *path = json_string_value(
        json_is_array(paths) ? json_array_get(paths, json_array_size(paths) - 1) : paths);
    bool is_frame = frame_name(path) != NULL;
    bool ok = is_frame || sources_list(planning->spec, paths, planning->snapshots, &listing,
                                       &planning->repeats, error);
    uint64_t bytes = 0;
    array_each (entry, &listing.entries) {
        bytes += entry->size;
        uint64_t name = hash_bytes(bytes_of_text(url_shown(entry->path).text));
        uint64_t contents = hash_bytes(bytes_of_text(entry->version)) + entry->size;
        if (entry->table != NULL)
            contents += hash_table_file(entry, entry == listing.entries.items ||
                                                   entry[-1].table != entry->table);
        planning->fingerprint = hash_u64(hash_u64(planning->fingerprint ^ name) ^ contents);
        /* The stamps that release 0.1 has stored leave those times out. */
        bool is_timeless = entry->is_in_manifest && spec_is_of_0_1(planning->spec);
        planning->times = hash_u64(planning->times ^ (is_timeless ? 0 : entry->file.modified_ns));
    }
    planning->fingerprint++;
    input_list_add(planning->inputs, &listing);
    if (ok && bytes == 0 && !is_frame)
        ok = fail(error, "%s is empty: there are no rows", url_shown(path).text);
    planning->files += listing.entries.count;
    if (ok && planning->sample_bytes > 0)
        deal_sample(planning, &listing);
    else if (ok && planning->threads.count > 0)
        deal(planning, &listing);
    planning->bytes += bytes;
    store_listing_free(&listing);
    return ok;
}

static uint64_t count_busy_threads(const json_t *share, uint32_t threads) {
    json_t *pieces = plan_pieces(share, threads, 1);
    uint64_t busy = 0;
    for (size_t i = 0; i < threads; i++)
        busy += json_array_size(json_array_get(pieces, i)) > 0;
    json_decref(pieces);
    return busy;
}

/* A plan is an array with the worker's share of each source. */
static bool send_plan(struct task *task, const struct planning *planning, size_t worker,
                      struct error *error) {
    struct note note = {NOTE_PLAN, .plan = {worker}};
    json_t *plan = json_array();
    for (size_t source = 0; source < json_array_size(planning->shares); source++) {
        json_t *share = json_array_get(json_array_get(planning->shares, source), worker);
        json_array_append(plan, share);
        note.plan.bytes += plan_bytes(share);
        note.plan.threads += count_busy_threads(share, planning->threads.items[worker]);
    }
    struct buffer text = {0};
    plan_write(plan, &text);
    bool ok = note.plan.bytes == 0 || task_attach(task, &note, buffer_bytes(&text), error);
    buffer_free(&text);
    json_decref(plan);
    return ok;
}

static void report(struct task *task, const struct planning *planning) {
    json_t *fingerprint = json_hash(planning->fingerprint),
           *stamp = json_hash(planning->fingerprint ^ planning->times);
    struct short_text xgboost = xgb_release();
    if (planning->repeats > 0)
        task_say(task, "skipping %s name%s of files that are read under another",
                 format_count(planning->repeats).text, plural(planning->repeats));
    const char *name;
    json_t *snapshot;
    json_object_foreach (planning->threads.count > 0 ? planning->snapshots : NULL, name, snapshot) {
        json_t *version = snapshot_describe(snapshot);
        task_say(task, "reading %s at %s", name, json_string_value(version));
        json_decref(version);
        if (json_get_text(snapshot, "warning") != NULL)
            task_warn(task, "%s: %s", name, json_get_text(snapshot, "warning"));
    }
    task_report(task,
                STEP_REPORT(LIST, planning->files, planning->bytes, json_string_value(fingerprint),
                            json_string_value(stamp), xgboost.text, planning->snapshots,
                            planning->data, planning->valid));
    json_decref(fingerprint);
    json_decref(stamp);
}

bool list_step(struct task *task, const struct list_arguments *arguments, struct error *error) {
    const json_t *valid = json_object_get(task_spec(task), "valid");
    struct planning planning = {task_spec(task), .shares = json_array(), .inputs = json_array(),
                                .snapshots = json_object(),
                                .sample_bytes = arguments->sample_bytes};
    if (arguments->record.is_present)
        input_list_recall_tables(arguments->record.bytes, planning.snapshots);
    json_object_update(planning.snapshots, arguments->snapshots);
    for (size_t i = 0; i < arguments->workers.count; i++)
        array_push(&planning.threads, (uint32_t)arguments->workers.items[i].threads);
    bool ok = sources_check_models(task_spec(task), error) &&
              plan_source(&planning, json_object_get(task_spec(task), "data"), error);
    for (size_t i = 0; ok && i < json_array_size(valid); i++)
        ok = plan_source(&planning, json_array_get(valid, i), error);
    if (ok)
        input_list_add_tables(planning.inputs, planning.snapshots);
    ok = ok && snapshots_check_flags(task_spec(task), planning.snapshots, error) &&
         (!arguments->record.is_present ||
          input_list_check(planning.inputs, arguments->record.bytes, error)) &&
         task_attach_json(task, planning.inputs, error);
    for (size_t worker = 0; ok && worker < planning.threads.count; worker++)
        ok = send_plan(task, &planning, worker, error);
    if (ok)
        report(task, &planning);
    json_decref(planning.shares);
    json_decref(planning.inputs);
    json_decref(planning.snapshots);
    array_free(&planning.threads);
    return ok;
}

bool spare_sources_step(struct task *task, const struct nothing *arguments, struct error *error) {
    (void)arguments;
    const json_t *spec = task_spec(task);
    json_t *paths = json_copy(json_object_get(spec, "data")), *snapshots = json_object();
    json_array_extend(paths, json_object_get(spec, "valid"));
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(paths); i++) {
        struct store_listing listing = {0};
        /* A dataset that is in memory does not need its files. */
        ok = frame_name(json_string_value(json_array_get(paths, i))) != NULL ||
             sources_list(spec, json_array_get(paths, i), snapshots, &listing, &(size_t){0},
                          error) ||
             error->code != ERROR_USAGE;
        store_listing_free(&listing);
    }
    json_decref(paths);
    json_decref(snapshots);
    return ok;
}
