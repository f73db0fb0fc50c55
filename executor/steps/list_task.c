#include "common/hash.h"
#include "common/text.h"
#include "common/url.h"
#include "executor/source/plan.h"
#include "executor/source/sources.h"
#include "executor/steps/builtins.h"

struct planning {
    const json_t *spec;
    ARRAY(uint32_t) threads;
    json_t *plans; /* by source */
    uint64_t files, bytes;
    size_t repeats;
    uint64_t fingerprint; /* of all names, sizes and versions */
    uint64_t times;       /* a hash of when local files were changed */
    struct buffer text;   /* the result */
};

/* `paths` is one path or an array of them. */
static bool plan_source(struct planning *planning, const json_t *paths, struct error *error) {
    struct store_listing listing = {0};
    bool ok = sources_list(planning->spec, paths, &listing, &planning->repeats, error);
    const char *path = json_string_value(
        json_is_array(paths) ? json_array_get(paths, json_array_size(paths) - 1) : paths);
    uint64_t bytes = 0;
    array_each (entry, &listing.entries) {
        bytes += entry->size;
        uint64_t name = hash_bytes(bytes_of_text(url_shown(entry->path).text));
        uint64_t contents = hash_bytes(bytes_of_text(entry->version)) + entry->size;
        planning->fingerprint = hash_u64(hash_u64(planning->fingerprint ^ name) ^ contents);
        planning->times = hash_u64(planning->times ^ entry->modified_ns);
    }
    planning->fingerprint++;
    if (ok && bytes == 0)
        ok = fail(error, "%s is empty: there are no rows", url_shown(path).text);
    if (ok)
        json_array_append_new(planning->plans, plan_shares(&listing, planning->threads.items,
                                                           planning->threads.count));
    planning->files += listing.entries.count;
    planning->bytes += bytes;
    store_listing_free(&listing);
    return ok;
}

static json_t *write_shares(const json_t *plans, struct buffer *text) {
    json_t *parts = json_array();
    for (size_t share = 0; share < json_array_size(json_array_get(plans, 0)); share++) {
        json_t *sources = json_array();
        uint64_t bytes = 0, offset = text->size;
        for (size_t source = 0; source < json_array_size(plans); source++) {
            json_t *partitions = json_array_get(json_array_get(plans, source), share);
            json_array_append(sources, partitions);
            for (size_t i = 0; i < json_array_size(partitions); i++) {
                struct partition partition = partition_from_json(json_array_get(partitions, i));
                bytes += partition.end - partition.begin;
            }
        }
        json_write(text, sources);
        buffer_append(text, "\n", 1);
        json_decref(sources);
        json_array_append_new(parts, json_pack("{sI sI sI}", "offset", (json_int_t)offset, "size",
                                               (json_int_t)(text->size - offset), "bytes",
                                               (json_int_t)bytes));
    }

    return parts;
}

bool list_task(struct task *task, struct error *error) {
    const json_t *threads = json_object_get(task_arguments(task), "threads");
    const json_t *valid = json_object_get(task_spec(task), "valid");
    struct planning planning = {task_spec(task), .plans = json_array()};
    for (size_t i = 0; i < json_array_size(threads); i++)
        array_push(&planning.threads, json_integer_value(json_array_get(threads, i)));
    bool ok = sources_check_models(task_spec(task), error) &&
              plan_source(&planning, json_object_get(task_spec(task), "data"), error);
    for (size_t i = 0; ok && i < json_array_size(valid); i++)
        ok = plan_source(&planning, json_array_get(valid, i), error);
    if (ok && planning.repeats > 0)
        task_note(
            task,
            json_pack("{so}", "say",
                      json_sprintf("skipping %s name%s of files that are read under another",
                                   format_count(planning.repeats).text, plural(planning.repeats))));
    if (ok) {
        task_report(task, json_pack("{sI sI so so so}", "files", (json_int_t)planning.files,
                                    "bytes", (json_int_t)planning.bytes, "fingerprint",
                                    json_hash(planning.fingerprint), "stamp",
                                    json_hash(planning.fingerprint ^ planning.times), "shares",
                                    write_shares(planning.plans, &planning.text)));
        if (json_get_bool(task_arguments(task), "attach"))
            ok = task_attach(task, "plan", buffer_bytes(&planning.text), error);
        else
            task_write(task, planning.text.data, planning.text.size);
    }
    buffer_free(&planning.text);
    json_decref(planning.plans);
    array_free(&planning.threads);
    return ok;
}
