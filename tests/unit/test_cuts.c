#include "common/hash.h"
#include "executor/boost/matrix.h"
#include "executor/table/cursor.h"
#include "executor/table/cuts.h"

#include <cmocka.h>
#include <math.h>

#define ROWS 400000
#define MAX_BIN 256

enum { UNIFORM, RARE_FLAG, MOSTLY_EMPTY, MOSTLY_ZERO, EMPTY, WIDTH };

static float cell(size_t feature, uint64_t row) {
    uint64_t random = hash_u64(row * WIDTH + feature);
    float uniform = (float)random_unit(&random);
    switch (feature) {
    case UNIFORM: return row == 7 ? -1e6F : row == ROWS - 3 ? 1e6F : uniform;
    case RARE_FLAG: return row == 12345 ? 1 : row % 2 ? 2 : 0;
    case MOSTLY_EMPTY: return row % 1000 == 0 ? uniform : NAN;
    case MOSTLY_ZERO: return row % 10 == 0 ? uniform : 0;
    default: return NAN;
    }
}

static void append(void *buffer, const void *data, size_t size) {
    buffer_append(buffer, data, size);
}

static struct buffer survey_rows(const struct dataset *dataset, uint64_t first, size_t rows) {
    float *cells = xcalloc(rows * WIDTH, sizeof(float));
    const float *columns[WIDTH];
    for (size_t feature = 0; feature < WIDTH; feature++)
        columns[feature] = cells + feature * rows;
    struct block block = {rows, .features = columns, .numbers = xcalloc(rows, sizeof(uint64_t))};
    for (size_t row = 0; row < rows; row++) {
        block.numbers[row] = first + row;
        for (size_t feature = 0; feature < WIDTH; feature++)
            cells[feature * rows + row] = cell(feature, first + row);
    }
    struct buffer out = {0};
    struct survey *survey = survey_new(dataset, MAX_BIN, NULL);
    survey_add(survey, &block);
    survey_finish(survey, append, &out);
    free(cells);
    free(block.numbers);
    return out;
}

static struct buffer cuts_over(const struct dataset *dataset, size_t shares) {
    struct buffer surveys[8], cuts = {0};
    struct bytes views[8] = {0};
    for (size_t i = 0; i < shares; i++) {
        surveys[i] =
            survey_rows(dataset, ROWS * i / shares, ROWS * (i + 1) / shares - ROWS * i / shares);
        views[i] = buffer_bytes(&surveys[i]);
    }
    cuts_from_surveys(dataset, MAX_BIN, views, shares, &cuts);
    for (size_t i = 0; i < shares; i++)
        buffer_free(&surveys[i]);
    return cuts;
}

struct fixture {
    struct dataset dataset;
    struct buffer cuts;
    const float *values[WIDTH];
    uint32_t counts[WIDTH];
};

static int set_up(void **state) {
    struct fixture *fixture = *state = NEW(struct fixture);
    fixture->dataset.settled = json_pack("{s[iiiii]}", "present", ROWS, ROWS, ROWS / 1000, ROWS, 0);
    fixture->dataset.schema.width = WIDTH;
    for (size_t i = 0; i < WIDTH; i++)
        array_push(&fixture->dataset.schema.features, (struct feature){xasprintf("f%zu", i)});
    fixture->cuts = cuts_over(&fixture->dataset, 1);
    const uint32_t *words = (const uint32_t *)fixture->cuts.data;
    for (size_t i = 0; i < WIDTH; i++, words += 1 + *words) {
        fixture->counts[i] = *words;
        fixture->values[i] = (const float *)(words + 1);
    }
    return 0;
}

static int tear_down(void **state) {
    struct fixture *fixture = *state;
    dataset_free(&fixture->dataset);
    buffer_free(&fixture->cuts);
    free(fixture);
    return 0;
}

static void shares_do_not_matter(void **state) {
    const struct fixture *fixture = *state;
    for (size_t shares = 2; shares <= 7; shares += 5) {
        struct buffer cuts = cuts_over(&fixture->dataset, shares);
        assert_true(bytes_equal(buffer_bytes(&cuts), buffer_bytes(&fixture->cuts)));
        buffer_free(&cuts);
    }
}

static void edges_are_quantiles_within_the_true_range(void **state) {
    const struct fixture *fixture = *state;
    const float *edges = fixture->values[UNIFORM];
    assert_int_equal(fixture->counts[UNIFORM], MAX_BIN);
    assert_true(edges[0] == -1e6F && edges[MAX_BIN - 1] == 1e6F);
    for (size_t i = 1; i < MAX_BIN - 1; i++)
        assert_true(fabs(edges[i] - (double)i / (MAX_BIN - 1)) < 0.01);
}

static void rare_values_get_their_bins(void **state) {
    const struct fixture *fixture = *state;
    assert_int_equal(fixture->counts[RARE_FLAG], 3);
    assert_memory_equal(fixture->values[RARE_FLAG], ((float[]){0, 1, 2}), 3 * sizeof(float));
    assert_true(fixture->counts[MOSTLY_EMPTY] > 250);
    assert_true(fabs(fixture->values[MOSTLY_ZERO][MAX_BIN / 2] - 0.5) < 0.03);
    assert_int_equal(fixture->counts[EMPTY], 0);
}

static const void *array_in(const char *text) {
    json_t *array = json_loads(text, 0, NULL);
    json_int_t address = json_integer_value(json_array_get(json_object_get(array, "data"), 0));
    json_decref(array);
    return (const void *)address;
}

static void xgboost_takes_the_edges_as_they_are(void **state) {
    const struct fixture *fixture = *state;
    struct error error;
    DMatrixHandle matrix;
    const char *starts_text, *edges_text;
    assert_true(matrix_from_cuts(&fixture->dataset.schema, buffer_bytes(&fixture->cuts),
                                 &(struct matrix_options){MAX_BIN, 1}, &matrix, &error));
    assert_int_equal(XGDMatrixGetQuantileCut(matrix, "{}", &starts_text, &edges_text), 0);
    const uint64_t *starts = array_in(starts_text);
    const float *edges = array_in(edges_text);
    /* It puts bounds of its own before and after, and drops the minimum. */
    for (size_t i = 0; i < EMPTY; i++) {
        assert_int_equal(starts[i + 1] - starts[i], fixture->counts[i] + 1);
        assert_memory_equal(edges + starts[i] + 1, fixture->values[i] + 1,
                            (fixture->counts[i] - 1) * sizeof(float));
    }
    XGDMatrixFree(matrix);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_do_not_matter),
        cmocka_unit_test(edges_are_quantiles_within_the_true_range),
        cmocka_unit_test(rare_values_get_their_bins),
        cmocka_unit_test(xgboost_takes_the_edges_as_they_are),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
