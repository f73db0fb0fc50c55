/* A set that can be learnt but not by a line: each class is several clusters in the space of the
 * first few columns, and the other columns are noise. A row depends only on the seed and its
 * number, through arithmetic that is exact on every machine. */
#include "common/hash.h"
#include "common/text.h"
#include "common/url.h"
#include "executor/memory_budget.h"
#include "executor/parallel.h"
#include "executor/steps/functions.h"
#include "executor/store/store.h"
#include "executor/table/parquet_writer.h"

#include <stdio.h>

#define CLUSTERS 8
#define INFORMATIVE_MAX 10
#define WRONG_LABEL_ONE_IN 100
#define GROUP_CELLS (4U << 20)
/* A row group, and the Parquet that is made of it. */
#define THREAD_BYTES (64U << 20)
#define UNIT 32768 /* Values are whole numbers over this. */

struct generator {
    uint64_t seed;
    size_t features, informative, group_rows;
    int32_t centres[CLUSTERS][INFORMATIVE_MAX];
    struct column *columns;
    float *values;
    int32_t *labels;
};

static struct short_text part_name(int64_t part) {
    struct short_text name;
    snprintf(name.text, sizeof(name.text), "part-%06d.parquet", (int)part);
    return name;
}

/* Nearly normal, with a deviation of about UNIT: the sum of three uniform numbers. */
static int32_t bell(uint64_t *state) {
    uint64_t bits = random_next(state);
    return (int32_t)((bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff)) - 3 * UNIT;
}

static void generator_init(struct generator *generator, const json_t *spec) {
    size_t features = json_get_int(spec, "features", 1), rows = GROUP_CELLS / (features + 1);
    *generator = (struct generator){hash_u64(json_get_int(spec, "seed", 0) + 1), features};
    generator->informative = features < 4 ? features : features / 2;
    if (generator->informative > INFORMATIVE_MAX)
        generator->informative = INFORMATIVE_MAX;
    uint64_t state = generator->seed;
    for (int cluster = 0; cluster < CLUSTERS; cluster++) {
        for (size_t i = 0; i < generator->informative; i++)
            generator->centres[cluster][i] = bell(&state);
        /* Along the first column the classes take turns, so even one column can be learnt from. */
        generator->centres[cluster][0] = (2 * cluster - CLUSTERS + 1) * UNIT;
    }
    generator->group_rows = rows;
    generator->values = xcalloc(rows * features, sizeof(float));
    generator->labels = xcalloc(rows, sizeof(int32_t));
    generator->columns = xcalloc(features + 1, sizeof(struct column));
    for (size_t i = 0; i < features; i++)
        generator->columns[i] = (struct column){field_make(xasprintf("f%zu", i), "f"),
                                                .values = generator->values + i * rows};
    generator->columns[features] =
        (struct column){field_make("label", "i"), .values = generator->labels};
}

static void generator_free(struct generator *generator) {
    for (size_t i = 0; i < generator->features; i++)
        free((char *)generator->columns[i].field.name);
    free(generator->columns);
    free(generator->values);
    free(generator->labels);
}

static void fill_rows(const struct generator *generator, uint64_t first, size_t count) {
    for (size_t row = 0; row < count; row++) {
        uint64_t state = hash_u64(generator->seed ^ hash_u64(first + row + 1));
        size_t cluster = random_below(&state, CLUSTERS);
        bool wrong = random_below(&state, WRONG_LABEL_ONE_IN) == 0;
        generator->labels[row] = (int32_t)(cluster % 2) ^ wrong;
        for (size_t i = 0; i < generator->features; i++) {
            int32_t centre = i < generator->informative ? generator->centres[cluster][i] : 0;
            generator->values[i * generator->group_rows + row] =
                (float)(centre + bell(&state)) / UNIT;
        }
    }
}

static bool write_part(struct task *task, const struct generator *generator, int64_t part,
                       uint64_t parts, struct error *error) {
    __uint128_t rows = json_get_int(task_spec(task), "rows", 0);
    uint64_t row = rows * part / parts, end = rows * (part + 1) / parts;
    char *path = store_join(json_get_text(task_spec(task), "out"), part_name(part).text);
    struct parquet_writer *writer;
    bool ok =
        parquet_writer_open(path, generator->columns, generator->features + 1, &writer, error);
    while (ok && row < end) {
        size_t count = end - row < generator->group_rows ? end - row : generator->group_rows;
        fill_rows(generator, row, count);
        ok = parquet_writer_write(writer, generator->columns, count, error);
        task_note(task, &(struct note){NOTE_PROGRESS, .progress = {count}});
        row += count;
    }
    ok = ok && parquet_writer_commit(writer, error);
    parquet_writer_close(writer);
    free(path);
    return ok;
}

struct generating {
    struct task *task;
    const struct generate_arguments *arguments;
    size_t threads;
};

/* Each thread has one generator for all its files. */
static bool write_parts(void *context, size_t thread, struct error *error) {
    const struct generating *generating = context;
    const struct generate_arguments *arguments = generating->arguments;
    struct generator generator;
    generator_init(&generator, task_spec(generating->task));
    bool ok = true;
    for (uint64_t part = arguments->first + thread; ok && part < arguments->end;
         part += generating->threads)
        ok = parallel_may_go_on(error) &&
             write_part(generating->task, &generator, (int64_t)part, arguments->files, error);
    generator_free(&generator);
    return ok;
}

bool generate_step(struct task *task, const struct generate_arguments *arguments,
                   struct error *error) {
    size_t threads = memory_threads(task_threads(task), THREAD_BYTES);
    return parallel_for(threads, threads, write_parts,
                        &(struct generating){task, arguments, threads}, error);
}

/* Files that would not be replaced would be read as part of the new set. */
bool check_folder_step(struct task *task, const struct check_folder_arguments *arguments,
                       struct error *error) {
    const char *folder = json_get_text(task_spec(task), "out");
    struct store_listing listing = {0};
    bool ok = store_list_output(folder, &listing, error);
    for (size_t i = 0; ok && i < listing.entries.count; i++) {
        const struct store_entry *entry = &listing.entries.items[i];
        const char *name = entry->path + entry->root_size;
        name += strspn(name, "/");
        int64_t part = text_starts_with(name, "part-") ? strtoll(name + 5, NULL, 10) : -1;
        if (part < 0 || part >= (int64_t)arguments->files ||
            !text_starts_with(name, part_name(part).text))
            ok = fail(error, "%s would be mixed up with the new files: choose an empty folder",
                      url_shown(entry->path).text);
    }
    store_listing_free(&listing);
    return ok;
}
