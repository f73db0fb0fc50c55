/* The real training job over simulated workers. Their built-ins only count rows and rounds, which
 * is enough to see a row lost or doubled, a barrier passed early, or a round skipped. */
#include "tests/simulator/world.h"

#include <math.h>

enum {
    ROWS = 1000003,
    ROUNDS = 30,
    ROUNDS_PER_CHECKPOINT = 4,
    FIRST_LOAD_OF_SETTLE = 2,
    FIRST_LOAD_OF_RANK = 4,
    CHECKPOINT_OF_RANK = 3
};

static uint64_t retain(void *context, blob_id id) {
    struct world *world = context;
    struct sim_blob *blob = id_map_get(&world->kept, id);
    EXPECT(world, blob != NULL);
    blob->other_holders++;
    return MIB;
}

static void on_event(void *context, uint64_t job, const json_t *event) {
    (void)job;
    struct world *world = context;
    struct training *training = &world->training;
    const char *name = json_get_text(event, "event");
    EXPECT(world, !training->has_ended);
    if (strcmp(name, "round") == 0)
        EXPECT(world, json_get_int(event, "round", 0) == training->rounds_announced++);
    if (strcmp(name, "done") == 0)
        EXPECT(world,
               json_get_int(event, "rows", 0) == ROWS && training->rounds_announced == ROUNDS);
    if (strcmp(name, "failed") == 0 &&
        (world->losses == 0 || !strstr(json_get_text(event, "message"), "gave up after")))
        world_fail(world, "the job has no reason to fail: %s", json_get_text(event, "message"));
    training->is_done = strcmp(name, "done") == 0;
    training->has_ended = training->is_done || strcmp(name, "failed") == 0;
}

void training_open(struct world *world) {
    world->training.jobs =
        jobs_new(world->graph, &(struct jobs_host){world, world_send_to_node, retain,
                                                   world_release_blob, on_event});
}

void training_submit(struct world *world) {
    json_t *spec = json_pack("{s[s] s[s] si si}", "data", "/data", "label", "y", "rounds", ROUNDS,
                             "wait", 1000000);
    struct error error;
    EXPECT(world, jobs_submit(world->training.jobs, &(struct submission){"train", spec}, 0,
                              &(struct admission){0}, &error));
    json_decref(spec);
}

void training_close(struct world *world) {
    struct training *training = &world->training;
    struct error error;
    const struct sim_blob *model =
        id_map_get(&world->kept, job_model(jobs_find(training->jobs, 1, &error)));
    EXPECT(world, training->has_ended && (!training->is_done || model->value == ROUNDS + 1));
    jobs_free(training->jobs);
    training->jobs = NULL;
}

void training_on_note(struct world *world, const struct msg_note *note) {
    struct run_facts run;
    if (!graph_find_run(world->graph, note->run, &run))
        return;
    uint64_t blob = note->blob ? graph_new_id(world->graph) : 0;
    if (blob != 0)
        id_map_put(&world->kept, blob,
                   xmemdup(&(struct sim_blob){blob, note->size, 1}, sizeof(struct sim_blob)));
    struct happening arrival = {world->now_us + roll(world, 5000), .kind = ATTACHMENT_ARRIVES,
                                .run = run.task, .blob = blob};
    if (blob == 0) {
        jobs_on_note(world->training.jobs, 1, run.task, note->json, 0);
    } else {
        buffer_append(&arrival.message, note->json.data, note->json.size);
        world_schedule(world, arrival);
    }
}

/* An attachment, unless `value` is 0, holds that value. */
static void send_note(struct node *node, const struct sim_run *run, json_t *note, uint64_t value) {
    struct buffer text = {0};
    json_write(&text, note);
    world_send(node, TO_SCHEDULER,
               &(struct message){MSG_NOTE,
                                 .note = {run->terms.run, buffer_bytes(&text), value != 0, value}});
    buffer_free(&text);
    json_decref(note);
}

static uint64_t sum_from(const struct sim_run *run, size_t first) {
    uint64_t sum = 0;
    for (size_t i = first; i < run->inputs.count; i++)
        sum += run->inputs.items[i];
    return sum;
}

static json_t *plan(const json_t *threads) {
    json_int_t count = 0;
    for (size_t i = 0; i < json_array_size(threads); i++)
        count += json_integer_value(json_array_get(threads, i));
    json_t *shares = json_array();
    for (json_int_t i = 0; i < count; i++)
        json_array_append_new(
            shares, json_pack("{sI}", "bytes", ROWS * (i + 1) / count - ROWS * i / count));
    return json_pack("{si si ss so}", "files", 1, "bytes", ROWS, "fingerprint", "", "shares",
                     shares);
}

static uint64_t rows_of_piece(const json_t *arguments) {
    double rows = json_get_number(json_object_get(arguments, "part"), "bytes", 0);
    return (uint64_t)(llround(rows * json_get_number(arguments, "to", 1)) -
                      llround(rows * json_get_number(arguments, "from", 0)));
}

/* Ranks are sent one after another, so their runs have consecutive ids. */
static bool is_in_gang(const struct sim_run *run, uint64_t first_run) {
    return strcmp(run->function, "rank") == 0 && run->terms.run - run->terms.rank == first_run;
}

static uint64_t rows_in_gang(struct world *world, uint64_t first_run) {
    uint64_t rows = 0, members = 0, size = 0;
    array_each (node, &world->nodes) {
        list_each (run, &(*node)->runs, struct sim_run, link) {
            if (!is_in_gang(run, first_run) || !run->started ||
                (*node)->stalled_until_us > world->now_us)
                continue;
            rows += sum_from(run, FIRST_LOAD_OF_RANK);
            members++;
            size = run->gang_size;
        }
    }
    return members == size ? rows : 0;
}

/* Returns whether the gang has ended. */
static bool lead_round(struct node *node, struct sim_run *run, json_t **report) {
    struct world *world = node->world;
    uint64_t rows = rows_in_gang(world, run->terms.run);
    if (rows == 0)
        return false;
    EXPECT(world, rows == ROWS);
    if (run->steps++ == 0)
        send_note(node, run, json_pack("{sb}", "built", true), 0);
    int rounds = (int)(run->inputs.items[CHECKPOINT_OF_RANK] + run->steps);
    send_note(node, run, json_pack("{si si s{}}", "round", rounds - 1, "done", rounds, "metrics"),
              0);
    if (rounds == ROUNDS) {
        send_note(node, run, json_pack("{ss}", "attached", "model"), ROUNDS + 1);
        *report = json_pack("{si}", "rounds", rounds);
    } else if (run->was_told || rounds % ROUNDS_PER_CHECKPOINT == 0) {
        send_note(node, run,
                  json_pack("{ss si sb}", "attached", "checkpoint", "rounds", rounds, "last",
                            run->was_told),
                  (uint64_t)rounds);
    }
    if (rounds < ROUNDS && !run->was_told)
        return false;
    world->training.ended_gang = run->terms.run;
    return true;
}

static void check_barrier(struct world *world, const struct sim_run *settle) {
    EXPECT(world, sum_from(settle, FIRST_LOAD_OF_SETTLE) == ROWS);
    id_map_each (run, &world->graph->runs, struct run)
        EXPECT(world, run->task == NULL || run->id > settle->terms.run ||
                          strcmp(run->queue->function, "load") != 0);
}

bool training_work(struct node *node, struct sim_run *run, uint64_t *value, json_t **report) {
    const char *function = run->function;
    if (strcmp(function, "list") == 0) {
        send_note(node, run, json_pack("{ss}", "attached", "plan"), 1);
        *report = plan(json_object_get(run->arguments, "threads"));
    } else if (strcmp(function, "load") == 0) {
        *value = rows_of_piece(run->arguments);
    } else if (strcmp(function, "settle") == 0) {
        check_barrier(node->world, run);
        *report = json_pack("{sb}", "weighs", run->terms.run % 2 == 0);
    } else if (strcmp(function, "survey") == 0) {
        *report = json_pack("{sI}", "rows", (json_int_t)sum_from(run, 1));
    } else if (strcmp(function, "cuts") == 0) {
        send_note(node, run, json_pack("{ss}", "attached", "cuts"), 1);
    } else if (strcmp(function, "rank") == 0) {
        return run->terms.rank == 0 ? lead_round(node, run, report)
                                    : is_in_gang(run, node->world->training.ended_gang);
    }
    return true;
}
