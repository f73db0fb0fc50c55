/* A simulated step's way from the scheduler's order to its answer. */
#include "tests/simulator/steps.h"

#include <sys/param.h>

static bool (*const simulations[STEP_COUNT])(struct step_run *) = {
#define STEP(NAME, name, arguments, report) simulate_##name,
#include "proto/steps/expand.h"
};

struct token *token_new(struct world *world, enum token_kind kind, uint64_t size) {
    struct token *token = NEW(struct token);
    array_push(&world->steps->tokens, token);
    *token = (struct token){world->steps->tokens.count, kind, MAX(size, sizeof(uint64_t))};
    return token;
}

const struct token *token_numbered(const struct world *world, uint64_t number) {
    return number != 0 ? world->steps->tokens.items[number - 1] : NULL;
}

const struct token *optional_input(const struct step_run *run, struct step_input input,
                                   enum token_kind kind) {
    const struct token *token =
        input.is_present ? token_numbered(run->world, *(const uint64_t *)input.bytes.data) : NULL;
    REQUIRE(run, token == NULL || token->kind == kind, "an input is of another kind");
    return token;
}

const struct token *required_input(const struct step_run *run, struct step_input input,
                                   enum token_kind kind) {
    const struct token *token = optional_input(run, input, kind);
    REQUIRE(run, token != NULL, "an input is missing");
    return token;
}

struct token *give_result(struct step_run *run, enum token_kind kind, uint64_t size) {
    struct token *token = token_new(run->world, kind, size);
    run->result = token;
    return token;
}

bool give_report(struct step_run *run, struct step_report report) {
    run->report = step_report_to_json(report);
    return true;
}

void send_note(struct step_run *run, struct note note, const struct token *attachment) {
    struct buffer text = {0};
    note_write(&note, &text);
    run->attachments += attachment != NULL && !note_is_dispensable(&note);
    world_send(run->node, TO_SCHEDULER,
               &(struct message){MSG_NOTE, .note = {run->id, buffer_bytes(&text),
                                                    attachment ? attachment->number : 0,
                                                    attachment ? attachment->size : 0}});
    buffer_free(&text);
}

void require_all_rows(const struct step_run *run, struct tally tally) {
    REQUIRE(run, tallies_equal(tally, tally_of_source(run->spec, &run->world->steps->source)),
            "rows are lost or doubled");
}

int64_t spec_parameter(const json_t *spec, const char *key) {
    size_t i, size = strlen(key);
    const json_t *parameter;
    int64_t value = 0;
    json_array_foreach (json_object_get(spec, "param"), i, parameter) {
        const char *text = json_string_value(parameter);
        if (strncmp(text, key, size) == 0 && text[size] == '=')
            value = strtoll(text + size + 1, NULL, 10);
    }
    return value;
}

static void count_given_bytes(const struct step_run *run, uint64_t bytes) {
    struct step_world *steps = run->world->steps;
    array_each (number, &run->inputs) {
        const struct token *token = token_numbered(run->world, *number);
        if (token != NULL && token->kind != TOKEN_MOVED && token->kind != TOKEN_SCORES)
            bytes += token->size;
    }
    if (bytes > steps->most_given) {
        steps->most_given = bytes;
        steps->most_given_to = run->step;
    }
}

struct step_run *step_run_new(struct node *node, const struct msg_run *terms,
                              const value_list *inputs) {
    struct step_run *run = NEW(struct step_run);
    char *function = bytes_to_text(terms->function);
    *run = (struct step_run){.world = node->world,
                             .node = node,
                             .id = terms->run,
                             .owner = terms->owner,
                             .rank = terms->rank,
                             .gang_size = terms->gang_size,
                             .step = step_find(function)};
    free(function);
    EXPECT(run->world, run->step != STEP_COUNT);
    struct bytes *results = xcalloc(inputs->count + 1, sizeof(*results));
    array_reserve(&run->inputs, inputs->count);
    for (size_t i = 0; i < inputs->count; i++) {
        array_push(&run->inputs, inputs->items[i]);
        results[i] = (struct bytes){(const uint8_t *)&run->inputs.items[i], sizeof(uint64_t)};
    }
    struct step_terms step_terms;
    bool is_read =
        step_call_read(run->step, terms->argument, (struct input_results){results, inputs->count},
                       &run->call, &step_terms, &run->error);
    REQUIRE(run, is_read, run->error.message);
    run->spec = step_terms.spec;
    free(results);
    count_given_bytes(run, terms->argument.size);
    return run;
}

void step_run_free(struct step_run *run) {
    if (run == NULL)
        return;
    if (run->step == STEP_RANK)
        rank_leave(run);
    decoded_free(&run->call);
    array_free(&run->inputs);
    json_decref(run->report);
    free(run);
}

void step_run_hear(struct step_run *run, struct bytes text) {
    struct decoded decoded;
    bool is_read = record_read_text(rank_order_layout(), text, &decoded, &run->error);
    REQUIRE(run, is_read, run->error.message);
    const struct rank_order *order = decoded.record;
    run->has_tracker |= order->tracker != NULL;
    run->must_stop |= order->stop;
    decoded_free(&decoded);
}

static bool crashes(struct step_run *run) {
    struct world *world = run->world;
    /* A rank has many more chances. */
    if (!world->has_faults || !one_in(world, run->step == STEP_RANK ? 1000 : 200))
        return false;
    error_set(&run->error, one_in(world, 3) ? ERROR_KILLED : ERROR_CRASHED, "its process died");
    return true;
}

bool step_run_work(struct step_run *run) {
    struct node *node = run->node;
    REQUIRE(run, simulations[run->step] != NULL, "the step has no simulation");
    /* A crash may come before the step has had its effects, or after. */
    if (!crashes(run) && !simulations[run->step](run))
        return false;
    if (run->error.code != ERROR_NONE || crashes(run)) {
        run->world->losses++;
        world_send(node, TO_SCHEDULER,
                   &(struct message){MSG_FAILED, .failed = {run->id, run->error.code,
                                                            bytes_of_text(run->error.message)}});
        return true;
    }
    struct buffer text = {0};
    step_answer_write(&(struct step_answer){run->report, .attachments = run->attachments}, &text);
    REQUIRE(run, text.size <= DOCUMENT_BYTES_MAX, "its report is too large for a message");
    node_answer_done(node, run->owner, run->result ? run->result->number : 0,
                     (struct msg_done){.run = run->id,
                                       .size = run->result ? run->result->size : 0,
                                       .report = buffer_bytes(&text),
                                       .peak_bytes = MIB});
    buffer_free(&text);
    return true;
}

void step_world_free(struct step_world *steps) {
    array_each (token, &steps->tokens) {
        array_free(&(*token)->stretches);
        array_free(&(*token)->senders);
        free(*token);
    }
    array_free(&steps->tokens);
    id_map_each (gang, &steps->gangs, void)
        free(gang);
    id_map_each (part, &steps->output.parts, void)
        free(part);
    id_map_free(&steps->gangs);
    id_map_free(&steps->output.parts);
    id_map_free(&steps->output.generated_files);
}
