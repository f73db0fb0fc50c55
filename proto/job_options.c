#include "proto/job_options.h"

#include "proto/job_checks.h"
#include "proto/limits.h"
#include "proto/search.h"

#define LIST (OPTION_REPEATS | OPTION_COMMAS)

/* What to read, for every kind that reads tables. */
static const struct flag reading[] = {
    {"data", "DATA", "files, folders, globs, tables or URLs; for train and tune, also @NAME",
     OPTION_PATH, OPTION_REQUIRED | OPTION_REPEATS | OPTION_OPERAND},
    {"missing", "TEXT", "a value that means missing, such as ? or -999", OPTION_TEXT,
     OPTION_REPEATS},
    {"no-default-missing", NULL,
     "in CSV and folders, NA, None, null and the like are text among text", OPTION_SWITCH},
    {"where", "TEST", "read only these rows, as in \"day >= 2026-01-01 and country = NO\"",
     OPTION_TEXT},
    {"table-version", "N",
     "of a Delta table; or an Iceberg snapshot, branch or tag (default: the newest)", OPTION_TEXT},
    {"as-of", "TIME", "read Delta and Iceberg tables as they were then, such as 2026-01-31T18:00Z",
     OPTION_TEXT},
    {"separator", "CHAR",
     "of CSV fields; \\t for a tab, \\x01 for Hive's (default: as the file shows)", OPTION_TEXT},
    {"encoding", "NAME", "of text files, such as windows-1252 (default: UTF-8)", OPTION_TEXT},
    {"no-header", NULL, "CSV files start with data; call the columns f0, f1 and so on",
     OPTION_SWITCH},
    {"decimal", "MARK", "what the mark in 1,234 or 1.234 is, where a file leaves it open",
     OPTION_TEXT, .choices = "point|comma"},
    {"date-order", "ORDER", "what 01/02/2026 is, where a file leaves it open", OPTION_TEXT,
     .choices = "dmy|mdy"},
    {0},
};

/* What is to be learnt from each row. */
static const struct flag targets[] = {
    {"label", "COL", "the column to predict; several for several targets", OPTION_TEXT, LIST},
    {"label-upper", "COL", "for survival:aft, the upper bound; --label is then the lower",
     OPTION_TEXT},
    {"weight", "COL", "the column of row weights", OPTION_TEXT},
    {"group", "COL", "for ranking, the column of query ids", OPTION_TEXT},
    {"base-margin", "COL", "the column of starting margins; one for each output", OPTION_TEXT,
     LIST},
    {"drop-bad-rows", NULL, "drop and count malformed rows, and those without a label",
     OPTION_SWITCH},
    {0},
};

static const struct flag features[] = {
    {"features", "A,B", "use only these columns; patterns such as 'pixel_*' are allowed",
     OPTION_TEXT, LIST},
    {"drop", "A,B", "leave out these columns, or those that match", OPTION_TEXT, LIST},
    {"categorical", "A,B", "treat these columns of whole numbers as categories", OPTION_TEXT, LIST},
    {"max-categories", "N", "refuse a column with more categories", OPTION_INTEGER, 0, "10000", 1,
     1 << 24},
    {"min-category-count", "N", "take categories with fewer training rows as missing",
     OPTION_INTEGER, 0, NULL, 1, 1e15},
    {0},
};

static const struct flag validating[] = {
    {"valid", "DATA", "a validation set; the last decides early stopping", OPTION_PATH,
     OPTION_REPEATS},
    {"valid-fraction", "F", "hold out this share of the rows for validation", OPTION_NUMBER, 0,
     NULL, 0.0001, 0.9},
    {"valid-where", "TEST", "hold out these rows for validation, as in \"day >= 2026-03-01\"",
     OPTION_TEXT},
    {0},
};

/* What a dataset is built for, and each job on it may change. */
static const struct flag building[] = {
    {"param", "KEY=VALUE", "an XGBoost parameter", OPTION_TEXT, OPTION_REPEATS, .letter = 'p'},
    {"cuts", "HOW", "take bin edges from a sample, or from XGBoost's sketch of all rows",
     OPTION_TEXT, 0, "sampled", .choices = "sampled|exact"},
    {"layout", "HOW", "let Copse lay out a table with gaps for speed, or leave it to XGBoost",
     OPTION_TEXT, .choices = "auto|plain"},
    {"sample-negatives", "F",
     "train on this share of the negative rows, and correct the probabilities for it",
     OPTION_NUMBER, 0, NULL, 1e-6, 1},
    {"fold-by", "COL", "for --folds, the column of groups that stay together, or of times",
     OPTION_TEXT},
    {"attempts", "N", "give up when so many attempts in a row lose a worker before a checkpoint",
     OPTION_INTEGER, 0, "5", 1, 1000},
    {0},
};

static const struct flag training[] = {
    {"model", "OUT", "where to write the model: a .ubj or .json file", OPTION_DOWNLOAD},
    {"rounds", "N", "boosting rounds", OPTION_INTEGER, 0, "100", 1, 1e7},
    {"positive", "CLASS", "the positive class (default: the second in order)", OPTION_TEXT},
    {"balance", NULL, "weigh rows so that all classes count equally", OPTION_SWITCH},
    {"early-stopping", "N", "stop after N rounds without a better validation score", OPTION_INTEGER,
     0, NULL, 1, 1e7},
    {"folds", "K", "cross-validate on so many folds", OPTION_INTEGER, 0, NULL, 2, 100},
    {"fold-mode", "HOW", "deal rows at random, evenly by class, or forward in time", OPTION_TEXT,
     .choices = "random|stratified|forward"},
    {0},
};

static const struct flag customising[] = {
    {"objective", "FILE:NAME", "take gradients from this function of a plug-in", OPTION_CODE},
    {"metric", "FILE:NAME", "score with this function of a plug-in; it decides early stopping",
     OPTION_CODE},
    {"maximize", NULL, "a higher --metric is better", OPTION_SWITCH},
    {"function-timeout", "TIME",
     "fail if one call of --objective or --metric takes longer (default: 10m)", OPTION_DURATION,
     .min = 1},
    {0},
};

const struct flag internal_options[] = {
    {"objective-key", "KEY", "opens the upload of --objective", OPTION_TEXT, OPTION_INTERNAL},
    {"metric-key", "KEY", "opens the upload of --metric", OPTION_TEXT, OPTION_INTERNAL},
    {"steered", NULL, "each round waits for the client's word", OPTION_SWITCH, OPTION_INTERNAL},
    {0},
};

static const struct flag continuing[] = {
    {"score-training", NULL, "also score the training rows each round, to compare the curves",
     OPTION_SWITCH},
    {"out-of-fold", "PATH",
     "with --folds, write each row's held-out prediction to this .csv or .parquet", OPTION_PATH},
    {"init", "MODEL", "add rounds to this model", OPTION_UPLOAD},
    {"from-record", "FILE", "repeat the job of this record, if its inputs are as they were",
     OPTION_UPLOAD},
    {"checkpoint", "PATH", "also keep checkpoints in this folder or bucket, and resume from there",
     OPTION_PATH},
    {0},
};

static const struct flag searching[] = {
    {"search", "KEY=VALUES", "a parameter to vary: A,B,C or LOW..HIGH or LOW..HIGH:log",
     OPTION_TEXT, OPTION_REQUIRED | OPTION_REPEATS},
    {"trials", "N", "draw so many at random (default: the whole grid; with a range, 20)",
     OPTION_INTEGER, 0, NULL, 1, SEARCH_TRIALS_MAX},
    {"seed", "N", "the same seed draws the same trials", OPTION_INTEGER, 0, "0", 0, 1e15},
    {"halving", NULL, "drop the poorer trials after a few rounds", OPTION_SWITCH},
    {"parallel", "N", "run trials side by side on so many groups of workers (default: the fastest)",
     OPTION_INTEGER, 0, NULL, 1, SEARCH_GROUPS_MAX},
    {0},
};

/* The cluster that `check` plans for, besides --workers. What is not stated is taken to be enough.
 */
static const struct flag planning[] = {
    {"worker-threads", "N",
     "of each worker of the cluster to plan for (default: one, or one a GPU)", OPTION_INTEGER, 0,
     NULL, 1, 4096},
    {"worker-memory", "SIZE", "its --memory", OPTION_BYTES, .min = MIB},
    {"worker-scratch", "SIZE", "the room in its scratch folder", OPTION_BYTES, .min = MIB},
    {"worker-gpus", "N", "its GPUs (default: one)", OPTION_INTEGER, 0, NULL, 1, 64},
    {"gpu-memory", "SIZE", "of each of those", OPTION_BYTES, .min = MIB},
    {"sample", "SIZE", "read about so much of DATA, and of each --valid", OPTION_BYTES, 0, "1G", 1},
    {0},
};

static const struct flag naming[] = {
    {"name", "NAME", "what later jobs call the dataset, as @NAME", OPTION_TEXT, OPTION_REQUIRED},
    {0},
};

static const struct flag unloading[] = {
    {"name", "NAME", "the dataset, as `copse status` shows it", OPTION_TEXT,
     OPTION_REQUIRED | OPTION_OPERAND},
    {0},
};

/* How a model is applied, for predicting and evaluating. */
static const struct flag applying[] = {
    {"best-round", NULL, "leave out a model's rounds after its best, as scikit-learn's classes do",
     OPTION_SWITCH},
    {"param", "device=cuda", "score on the workers' GPUs", OPTION_TEXT, OPTION_REPEATS,
     .letter = 'p'},
    {0},
};

static const struct flag predicting[] = {
    {"model", "MODEL", "an XGBoost model, from Copse or from elsewhere", OPTION_UPLOAD,
     OPTION_REQUIRED},
    {"out", "PATH", "a .csv or .parquet file, or an empty folder for Parquet files", OPTION_PATH,
     OPTION_REQUIRED},
    {"label", "COL", "the column that is the label, where columns are matched by position",
     OPTION_TEXT, LIST},
    {"keep", "A,B", "copy these columns into the output", OPTION_TEXT, LIST},
    {"margin", NULL, "give raw margins", OPTION_SWITCH},
    {"contributions", NULL, "give each feature's SHAP contribution to the margin", OPTION_SWITCH},
    {"reasons", "N", "add the N features that moved each score most", OPTION_INTEGER, 0, NULL, 1,
     1000},
    {"overwrite", NULL, "replace the earlier scores in the folder of --out", OPTION_SWITCH},
    {"leaf", NULL, "give the leaf that each tree reaches", OPTION_SWITCH},
    {"base-margin", "COL", "the column of starting margins, if the model was trained with one",
     OPTION_TEXT, LIST},
    {0},
};

static const struct flag evaluating[] = {
    {"model", "MODEL", "an XGBoost model; several are shown side by side", OPTION_UPLOAD,
     OPTION_REQUIRED | OPTION_REPEATS},
    {"classes", "A,B", "the labels that a model from elsewhere knows as 0, 1 and so on",
     OPTION_TEXT, LIST},
    {"metric", "A,B", "XGBoost's metrics, ece, or recall@PRECISION (default: the usual ones)",
     OPTION_TEXT, LIST},
    {"by", "COL", "also give the metrics for each value of this column", OPTION_TEXT},
    {"require", "TEST",
     "exit with 3 unless the last model passes, as in \"aucpr >= first + 0.005\"", OPTION_TEXT,
     OPTION_REPEATS},
    {0},
};

static const struct flag generating[] = {
    {"out", "OUT", "the folder to write", OPTION_PATH, OPTION_REQUIRED | OPTION_OPERAND},
    {"rows", "N", "rows in all", OPTION_INTEGER, OPTION_REQUIRED, NULL, 1, 1e13},
    {"features", "N", "columns besides the label", OPTION_INTEGER, OPTION_REQUIRED, NULL, 1, 1e5},
    {"partitions", "N", "files (default: at least 8, of up to 64 MiB)", OPTION_INTEGER, 0, NULL, 1,
     1e6},
    {"seed", "N", "the same seed gives the same bytes", OPTION_INTEGER, 0, "0", 0, 1e15},
    {0},
};

#define GROUPS(...) ((const struct flag *const[]){__VA_ARGS__, NULL})

const flag_groups dataset_fixed_options = GROUPS(reading, targets, features, validating);

const struct job_schema job_schemas[] = {
#define JOB_KIND(name, summary, groups, check) {#name, summary, groups, check},
#include "proto/job_kinds.def"
#undef JOB_KIND
    {0},
};
