/* Reading a share of any format, in bounded batches. */
#pragma once

#include "common/text.h"
#include "executor/source/plan.h"
#include "executor/table/dictionary.h"
#include "executor/table/headings.h"
#include "executor/table/value.h"

struct reader;

struct read_options {
    const json_t *spec;  /* the job's, for --missing, --separator, --where and the like */
    const json_t *types; /* how text must be read, as settled: see text/types.h; may be NULL */
    /* Only wanted columns are decoded. NULL wants all. */
    bool (*wants)(const void *context, const struct heading *heading);
    /* May be NULL. Called for each partition once its headings are known. It may want more of them,
     * and change `types`. */
    bool (*match)(const void *context, struct reader *reader, struct error *error);
    const void *context;
    /* May be NULL. Columns that are asked for by name, besides those in the spec. */
    const struct dictionary *named;
    /* The columns are named one by one, so a large file is worth fetching in ranges. */
    bool few_columns;
    bool keeps_empty_rows; /* every row counts, as each needs its prediction */
    /* An object, to which readers add what types_settle needs; see text/types.h. Without it nothing
     * is left to be settled: a cell that does not fit `types` is an error at once. */
    json_t *findings;
    bool is_tolerant; /* malformed rows and files are noted in `findings` */
    json_t *warnings; /* without `findings`, an object that gets each warning as a key */
    /* What the visitor takes for a batch, beyond a few copies of its cells. */
    uint64_t visitor_bytes;
    size_t batch_rows_max; /* or 0 */
};

/* Only a subject's first warning need be kept. */
void read_warn(const struct read_options *options, const char *subject, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

static inline bool read_wants(const struct read_options *options, const struct heading *heading) {
    return options->wants == NULL || options->wants(options->context, heading);
}

/* Whether a text column's type is yet to be settled. */
static inline bool read_is_provisional(const struct read_options *options, const char *name) {
    return options->findings != NULL && json_object_get(options->types, name) == NULL;
}

/* Features by number, as in LIBSVM. An absent one is missing. */
struct sparse_rows {
    const uint64_t *starts;  /* of each row's entries, and then the end; NULL in a dense batch */
    const uint32_t *indices; /* rising within a row, and below SPARSE_WIDTH_MAX */
    const float *values;
    size_t width; /* if the data states it; otherwise 0 */
};

#define SPARSE_WIDTH_MAX (1U << 24)

/* Valid until the next batch is read. The batches of a partition have the same columns, but in text
 * formats a column's field may change from one to the next. */
struct batch {
    const struct column *columns; /* wanted or tested ones; a nested one has only its field */
    size_t column_count;
    struct sparse_rows sparse;
    struct picks picks;   /* the rows that count */
    const bool *held_out; /* by row, whether --valid-where chose it; NULL without that flag */
    const struct column *verbatim;
    size_t verbatim_count;
    struct reader *reader;
};

/* NULL if there is none of that name. */
const struct column *batch_column(const struct batch *batch, const char *name);
/* A column of --keep exactly as the file or folder has it, or NULL. */
const struct column *batch_verbatim(const struct batch *batch, const struct heading *heading);
/* Puts the file and the row or line before the error's message, and returns false. */
bool batch_fail_at(const struct batch *batch, size_t row, struct error *error);
/* As heading_index_find. NULL if there is none. */
struct heading *reader_find(const struct reader *reader, const char *name);
/* Fails for a column that the file lacks, suggesting a near name. */
bool reader_fail_absent(const struct reader *reader, const char *name, struct error *error);

struct scan_visitor {
    /* Called for each batch that has rows. Its errors are passed on as they are. */
    bool (*batch)(void *context, const struct batch *batch, struct error *error);
    /* May be NULL. Called after each partition's last batch, also if it had none. */
    bool (*partition_done)(void *context, struct reader *reader, struct error *error);
    void *context;
};

/* Reads the partitions of `share` in order, downloading the next ones meanwhile. When memory is
 * short, threads take turns, so a visitor must not wait for another thread's scan. */
bool scan_share(const json_t *share, const struct read_options *options,
                const struct scan_visitor *visitor, struct error *error);

/* The same for a partition of a frame. */
bool scan_frame(struct bytes partition, const struct read_options *options,
                const struct scan_visitor *visitor, struct error *error);
/* Where a batch of such a scan starts in the partition. */
uint64_t frame_batch_row(const struct batch *batch);

/* Sets whether a Parquet file's statistics show that --where leaves none of its rows, whatever
 * types its text turns out to have. Reads only the footer, and fails for another format. */
bool file_is_filtered_out(const struct store_entry *entry, const json_t *spec, bool *out,
                          struct error *error);

/* For formats */

/* An open partition. A format fills in `state`, and lists its columns in `headings`. */
struct reader {
    const struct format *format;
    struct partition partition;
    const struct read_options *options;
    struct store_file *file;
    struct bytes frame;             /* in place of a file */
    bool announced;                 /* the whole file is on its way; if not, the format announces */
    ARRAY(struct heading) headings; /* the format's columns, and then the folders' */
    struct heading_index index;
    ARRAY(char *) owned_names;
    bool has_invented_names; /* f0, f1 and so on, for want of a header */
    bool is_sparse;
    struct hive *hive;
    void *state;
    struct filter *filter;
    struct deletions *deletions; /* NULL unless the file is a table's */
    uint64_t dropped_rows;       /* that the format left out under --drop-bad-rows */
};

/* For a format that has listed its columns: adds the folders, gives columns the names that users
 * typed, and says which are wanted. The format's own stay where they are. */
bool reader_choose_columns(struct reader *reader, struct error *error);

/* Errors need not name the file. */
struct format {
    bool (*open)(struct reader *reader, struct error *error);
    /* Fills in a zeroed batch, or leaves it with no rows at the end. */
    bool (*next)(struct reader *reader, struct batch *batch, struct error *error);
    /* Where a row of the last batch is in the file, such as "row 812". */
    struct short_text (*place)(struct reader *reader, size_t row);
    /* Also called after a failed open. */
    void (*close)(struct reader *reader);
};

#define FORMAT_HEAD_BYTES 4096

extern const struct format parquet_format, text_format, ipc_format, frame_format;
/* `head` is the file's first FORMAT_HEAD_BYTES, or all of it. All else is taken for text. */
bool is_parquet(struct bytes head);
bool is_arrow_ipc(struct bytes head);
/* For an open Parquet file, as file_is_filtered_out. */
bool parquet_is_filtered_out(const struct reader *reader);
