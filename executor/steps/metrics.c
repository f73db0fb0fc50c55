/* The last step of `copse evaluate`, which has the records of all rows. */
#include "common/url.h"
#include "executor/score/comparison.h"
#include "executor/score/evaluation.h"
#include "executor/steps/measurements.h"
#include "proto/limits.h"

/* With fewer rows, a twentieth of them may have too few of a rare class. */
enum { BATCHED_ROWS_MIN = 100000 };
/* The "done" event has a little more than the details. */
enum { DETAILS_BYTES_MAX = DOCUMENT_BYTES_MAX * 3 / 4 };

typedef ARRAY(struct bytes) block_list;

struct measuring {
    struct task *task;
    struct scorer_set *scorers;
    block_list *blocks; /* by model */
    struct segments segments;
    json_t *details;
};

static bool sort_blocks(struct measuring *measuring, struct bytes section, struct error *error) {
    struct block_header header;
    struct segment segment;
    for (size_t at = 0; at < section.size; at += sizeof(header) + header.size) {
        memcpy(&header, section.data + at, sizeof(header));
        struct bytes block = {section.data + at + sizeof(header), header.size};
        if (header.model != BLOCK_OF_SEGMENT)
            array_push(&measuring->blocks[header.model], block);
        else if (!segments_add(&measuring->segments, memcpy(&segment, block.data, sizeof(segment)),
                               error))
            return false;
    }
    return true;
}

static uint64_t count_bytes(const struct measuring *measuring, size_t model) {
    uint64_t bytes = 0;
    array_each (block, &measuring->blocks[model])
        bytes += block->size;
    return bytes;
}

static uint64_t count_rows(const struct measuring *measuring, size_t model) {
    return count_bytes(measuring, model) /
           evaluation_record_size(&measuring->scorers->items[model]);
}

/* Appends an object with the metrics of these records to `out`. */
static bool measure(struct scorer *scorer, struct buffer *records, json_t *out,
                    struct error *error) {
    json_t *metrics = json_object();
    json_array_append_new(out, metrics);
    return records->size == 0 || evaluation_finish(scorer, records, metrics, NULL, error);
}

static bool measure_segments(const struct measuring *measuring, size_t model, struct error *error) {
    struct scorer *scorer = &measuring->scorers->items[model];
    size_t size = evaluation_record_size(scorer), count = measuring->segments.all.count;
    if (count == 0)
        return true;
    struct buffer *records = xcalloc(count, sizeof(*records));
    struct dictionary places = {0};
    array_each (segment, &measuring->segments.all)
        dictionary_add(&places,
                       (struct bytes){(const uint8_t *)&segment->key, sizeof(segment->key)});
    array_each (block, &measuring->blocks[model]) {
        for (const uint8_t *record = block->data; record < block->data + block->size;
             record += size) {
            uint64_t key = evaluation_segment_of(scorer, record);
            buffer_append(&records[dictionary_find(
                              &places, (struct bytes){(const uint8_t *)&key, sizeof(key)})],
                          record, size);
        }
    }
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        json_t *segment = json_array_get(json_object_get(measuring->details, "segments"), i),
               *one = json_array();
        json_object_set_new(segment, "rows", json_integer((json_int_t)(records[i].size / size)));
        ok = ok && measure(scorer, &records[i], one, error);
        json_array_append_new(json_object_get(segment, "models"),
                              json_pack("{sO*}", "metrics", json_array_get(one, 0)));
        json_decref(one);
        buffer_free(&records[i]);
    }
    dictionary_free(&places);
    free(records);
    return ok;
}

static bool measure_model(const struct measuring *measuring, size_t model, struct error *error) {
    struct scorer *scorer = &measuring->scorers->items[model];
    struct shown_url name = url_shown(model_path(task_spec(measuring->task), model));
    struct buffer records = {0};
    json_t *metrics = json_object(), *curves = NULL;
    bool ok = evaluation_check_memory(scorer, count_bytes(measuring, model), error);
    for (size_t i = 0; ok && i < measuring->blocks[model].count; i++)
        buffer_append(&records, measuring->blocks[model].items[i].data,
                      measuring->blocks[model].items[i].size);
    ok = ok && evaluation_finish(scorer, &records, metrics, &curves, error) &&
         measure_segments(measuring, model, error);
    json_array_append_new(json_object_get(measuring->details, "models"),
                          json_pack("{ss ss so}", "model", name.text, "objective",
                                    scorer->objective, "metrics", metrics));
    json_array_append_new(json_object_get(measuring->details, "curves"),
                          curves ? curves : json_null());
    return ok || fail_in(error, "--model %s", name.text);
}

static bool measure_group(const struct measuring *measuring, size_t model, size_t group,
                          bool leaves_out, json_t *out, struct error *error) {
    struct scorer *scorer = &measuring->scorers->items[model];
    size_t size = evaluation_record_size(scorer);
    struct buffer records = {0};
    uint64_t number = 0;
    array_each (block, &measuring->blocks[model])
        for (const uint8_t *record = block->data; record < block->data + block->size;
             record += size)
            if ((evaluation_hash_of(scorer, record, number++) % COMPARED_GROUPS == group) !=
                leaves_out)
                buffer_append(&records, record, size);
    return measure(scorer, &records, out, error);
}

/* Models that have dropped different rows cannot be paired. */
static bool compare_models(const struct measuring *measuring, struct error *error) {
    size_t last = measuring->scorers->count - 1;
    if (last == 0 || count_rows(measuring, 0) != count_rows(measuring, last))
        return true;
    bool leaves_out = count_rows(measuring, 0) < BATCHED_ROWS_MIN, ok = true;
    json_t *by_group = json_array(), *models = json_object_get(measuring->details, "models");
    for (size_t group = 0; ok && group < COMPARED_GROUPS; group++) {
        json_t *pair = json_array();
        json_array_append_new(by_group, pair);
        ok = measure_group(measuring, 0, group, leaves_out, pair, error) &&
             measure_group(measuring, last, group, leaves_out, pair, error);
    }
    json_object_set_new(measuring->details, "difference",
                        comparison_of(json_object_get(json_array_get(models, 0), "metrics"),
                                      json_object_get(json_array_get(models, last), "metrics"),
                                      by_group, leaves_out));
    json_decref(by_group);
    return ok;
}

static void list_segments(struct measuring *measuring) {
    json_t *segments = json_array();
    segments_sort(&measuring->segments);
    array_each (segment, &measuring->segments.all)
        json_array_append_new(segments, json_pack("{so si s[]}", "segment",
                                                  segment->key == SEGMENT_OF_MISSING
                                                      ? json_null()
                                                      : json_readable(bytes_of_text(segment->name)),
                                                  "rows", 0, "models"));
    if (json_array_size(segments) > 0)
        json_object_set(measuring->details, "segments", segments);
    json_decref(segments);
}

static bool measure_all(struct measuring *measuring, const section_list *sections,
                        struct error *error) {
    array_each (section, sections)
        if (!sort_blocks(measuring, *section, error))
            return false;
    list_segments(measuring);
    for (size_t model = 0; model < measuring->scorers->count; model++)
        if (!measure_model(measuring, model, error))
            return false;
    if (!compare_models(measuring, error))
        return false;
    comparison_judge(task_spec(measuring->task), measuring->details);
    if (json_dumpb(measuring->details, NULL, 0, JSON_COMPACT) > DETAILS_BYTES_MAX)
        json_object_del(measuring->details, "curves");
    return json_dumpb(measuring->details, NULL, 0, JSON_COMPACT) <= DETAILS_BYTES_MAX ||
           fail_usage(error,
                      "the figures take more than %s; ask for fewer models, metrics or segments",
                      format_bytes(DETAILS_BYTES_MAX).text);
}

bool metrics_step(struct task *task, const struct metrics_arguments *arguments,
                  struct error *error) {
    struct scoring scoring;
    size_t count = arguments->models.count;
    struct measuring measuring = {task, &scoring.scorers, xcalloc(count, sizeof(block_list)),
                                  .details = json_pack("{s[] s[]}", "models", "curves")};
    section_list sections = sections_of(arguments->scores.items, arguments->scores.count);
    bool ok = scoring_open(&scoring, task, arguments->models.items, count, error) &&
              measure_all(&measuring, &sections, error);
    if (ok)
        task_report(task, STEP_REPORT(METRICS, measuring.details));
    for (size_t i = 0; i < count; i++)
        array_free(&measuring.blocks[i]);
    free(measuring.blocks);
    segments_free(&measuring.segments);
    json_decref(measuring.details);
    array_free(&sections);
    scoring_close(&scoring);
    return ok;
}
