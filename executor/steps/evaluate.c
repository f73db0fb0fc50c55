/* Scoring a share for `copse evaluate`. */
#include "executor/score/evaluation.h"
#include "executor/steps/measurements.h"

static bool measure_batch(void *context, const struct batch *batch, struct error *error) {
    struct scoring *scoring = context;
    struct buffer records = {0};
    uint64_t dropped = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < scoring->scorers.count; i++) {
        records.size = dropped = 0;
        ok = evaluation_record(&scoring->scorers.items[i], batch, &records, &dropped, error);
        piece_write(scoring->piece, &(struct block_header){i, records.size},
                    sizeof(struct block_header));
        piece_write(scoring->piece, records.data, records.size);
    }
    scoring->rows += batch->picks.count - dropped;
    scoring->dropped_rows += dropped;
    buffer_free(&records);
    return ok;
}

static bool partition_done(void *scoring, struct reader *reader, struct error *error) {
    (void)error;
    ((struct scoring *)scoring)->dropped_rows += reader->dropped_rows;
    return true;
}

static bool measure_piece(struct scoring *scoring, struct error *error) {
    if (!piece_scan(scoring->piece, 0, &scoring->scorers.options,
                    &(struct scan_visitor){measure_batch, partition_done, scoring}, error))
        return false;
    for (size_t i = 0; i < scoring->scorers.count; i++) {
        array_each (segment, &scoring->scorers.items[i].segments.all) {
            piece_write(scoring->piece, &(struct block_header){BLOCK_OF_SEGMENT, sizeof(*segment)},
                        sizeof(struct block_header));
            piece_write(scoring->piece, segment, sizeof(*segment));
        }
    }
    return true;
}

bool measure_step(struct task *task, const struct score_arguments *arguments, struct error *error) {
    return score_share(task, arguments, measure_piece, error);
}
