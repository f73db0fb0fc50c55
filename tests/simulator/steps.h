/* The steps of proto/steps/steps.def as a simulated worker carries them out. They compute nothing
 * but which rows they have, and fail the simulation if the scheduler has given them wrong inputs.
 */
#pragma once

#include "tests/simulator/rows.h"
#include "tests/simulator/world.h"

enum token_kind {
    TOKEN_PLAN,
    TOKEN_SUMMARY,
    TOKEN_TYPES,
    TOKEN_SCHEMA,
    TOKEN_WEIGHTS,
    TOKEN_SCALES,
    TOKEN_SAMPLE,
    TOKEN_CUTS,
    TOKEN_SENDERS,
    TOKEN_MOVED,
    TOKEN_MODEL,
    TOKEN_SCORES,
};

struct sender {
    const struct node *node;
    uint64_t run;
};

/* What stands for a result or an attachment. Its number is the value that travels. */
struct token {
    uint64_t number;
    enum token_kind kind;
    uint64_t size; /* of the real thing */
    struct tally tally;
    uint64_t made_for; /* a hash of the options that it depends on */
    bool lacks_types;
    int64_t rounds;
    stretch_list stretches; /* of a plan or of scores */
    uint64_t pieces;
    ARRAY(struct sender) senders;
};

/* What the jobs have written where users look. */
struct output {
    struct id_map parts; /* a stretch for each, by its number plus one */
    bool was_opened, is_sealed, has_file;
    struct id_map generated_files;
};

/* All that the steps of one world share. */
struct step_world {
    struct source source;
    struct output output;
    ARRAY(struct token *) tokens;
    struct id_map gangs;     /* by the run of their first rank */
    uint64_t most_given;     /* bytes to one step, but for rows and scores */
    enum step most_given_to; /* that step */
};

struct step_run {
    struct world *world;
    struct node *node;
    uint64_t id, owner, rank, gang_size;
    enum step step;
    struct decoded call;
    const json_t *spec;
    value_list inputs;
    bool has_tracker, must_stop; /* as it was told */
    bool has_begun;

    /* Its answer: */
    const struct token *result;
    json_t *report;
    uint64_t attachments;
    struct error error;
};

/* A step returns whether it has ended. Otherwise it is called again later. One that no simulated
 * job calls for, such as those of --job-key and GPUs, need not be defined. */
#define STEP(NAME, name, arguments, report)                                                        \
    __attribute__((weak)) bool simulate_##name(struct step_run *run);
#include "proto/steps/expand.h"

#define ARGUMENTS_OF(NAME, run) ((const arguments_of_##NAME *)(run)->call.record)
/* Fails the simulation, naming the step. */
#define REQUIRE(run, condition, what)                                                              \
    ((condition) ? (void)0                                                                         \
                 : world_fail((run)->world, "%s on w%u: %s", step_name((run)->step),               \
                              (run)->node->id, what))

/* step_run.c */
struct token *token_new(struct world *world, enum token_kind kind, uint64_t size);
/* NULL for 0. */
const struct token *token_numbered(const struct world *world, uint64_t number);
/* NULL if the input is absent or empty. */
const struct token *optional_input(const struct step_run *run, struct step_input input,
                                   enum token_kind kind);
const struct token *required_input(const struct step_run *run, struct step_input input,
                                   enum token_kind kind);
struct token *give_result(struct step_run *run, enum token_kind kind, uint64_t size);
/* Returns true, as the step has ended. */
bool give_report(struct step_run *run, struct step_report report);
/* `attachment` may be NULL. */
void send_note(struct step_run *run, struct note note, const struct token *attachment);
void require_all_rows(const struct step_run *run, struct tally tally);
/* The value of -p KEY=VALUE, or 0. */
int64_t spec_parameter(const json_t *spec, const char *key);
void step_world_free(struct step_world *steps);

/* scratch.c: what an owner has on one worker */
struct spool {
    struct stretch sets[SETS_MAX];
    uint64_t run; /* that lends it */
    bool lacks_types, has_fold_keys;
};
struct parcel_rows {
    struct stretch stretch;
    uint64_t destination;
};
struct parcels {
    uint64_t query_destinations; /* unless it is 0, the rows have no destination of their own */
    uint64_t classes;
    ARRAY(struct parcel_rows) rows;
};
struct scratch_folder {
    struct id_map spools;  /* by their number */
    struct id_map parcels; /* by the run that offers them */
    /* Of the cached matrices: */
    uint64_t matrices, bins;
    struct tally matrix_rows;
};
struct scratch_folder *scratch_of(struct node *node, uint64_t owner);
/* NULL if the node is dead, or that run lends no spool there. */
const struct spool *scratch_find_lent(const struct node *node, uint64_t run);
/* Appends the spooled rows of a set from `first` up to `end`, counted over the worker's shares. */
void scratch_find_rows(const struct step_run *run, const struct worker_rows *rows, uint64_t set,
                       uint64_t first, uint64_t end, stretch_list *out);
/* Of so many rows of each set, or of all if `kept` is NULL. */
struct tally scratch_tally(const struct step_run *run, const struct worker_rows *rows,
                           const struct row_count *kept);
void scratch_withdraw_parcels(struct scratch_folder *folder);

/* sizes.c: how large the real results are */
uint64_t plan_size(uint64_t files);
uint64_t summary_size(const struct source *source);
uint64_t schema_size(const struct source *source);
uint64_t sample_size(const struct source *source, uint64_t rows);
uint64_t cuts_size(const struct source *source);
uint64_t model_size(const struct source *source, int64_t rounds);
/* An object with a member like `value` for each column. Takes the reference. */
json_t *object_of_columns(const struct source *source, json_t *value);

/* data_steps.c */
/* The rows of a set that a share has. */
struct stretch share_rows(const struct step_run *run, const struct share_order *share, size_t set);
/* Hashes of the options that these depend on. */
uint64_t spec_classes(const json_t *spec);
uint64_t spec_bins(const json_t *spec);
uint64_t spec_parameters(const json_t *spec);

/* rank_step.c */
/* Called for each rank that ends, well or not. */
void rank_leave(const struct step_run *run);
