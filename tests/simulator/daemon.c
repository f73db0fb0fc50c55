#include "tests/simulator/daemon.h"

#include "scheduler/kinds/kinds.h"
#include "tests/simulator/steps.h"

struct saved_job {
    uint64_t id;
    json_t *record, *events;
    bool is_changed;
};

static uint64_t now_ms(const struct world *world) {
    return world->now_us / 1000;
}

uint64_t daemon_keep(struct world *world, uint64_t value) {
    uint64_t blob = graph_new_id(world->graph);
    id_map_put(&world->kept, blob,
               xmemdup(&(struct sim_blob){blob, value}, sizeof(struct sim_blob)));
    return blob;
}

static uint64_t retain(void *context, blob_id id) {
    struct world *world = context;
    struct sim_blob *blob = id_map_get(&world->kept, id);
    EXPECT(world, blob != NULL);
    blob->other_holders++;
    return token_numbered(world, blob->value)->size;
}

static void note_change(void *context, uint64_t job) {
    struct daemon *daemon = ((struct world *)context)->daemon;
    struct saved_job *saved = id_map_get(&daemon->journal, job);
    if (saved == NULL) {
        saved = xmemdup(&(struct saved_job){job, .events = json_array()}, sizeof(*saved));
        id_map_put(&daemon->journal, job, saved);
    }
    saved->is_changed = true;
}

static void on_event(void *context, uint64_t job, const json_t *event) {
    struct world *world = context;
    recorder_on_event(&world->daemon->recorder, job, now_ms(world), event);
    world->daemon->hear(world, job, event);
}

static void hold_blobs(struct world *world, const json_t *record, bool holds) {
    size_t i;
    const json_t *blob;
    json_array_foreach (json_object_get(record, "blobs"), i, blob) {
        if (holds)
            retain(world, (blob_id)json_integer_value(blob));
        else
            world_release_blob(world, (blob_id)json_integer_value(blob));
    }
}

static void save(struct world *world, struct saved_job *saved) {
    struct job_news news;
    saved->is_changed = false;
    EXPECT(world, jobs_take_news(world->daemon->jobs, saved->id, &news));
    if (news.record != NULL) {
        hold_blobs(world, news.record, true);
        hold_blobs(world, saved->record, false);
        json_decref(saved->record);
        saved->record = news.record;
    }
    EXPECT(world, news.secret_spec == NULL);
    if (news.replaces_events)
        json_array_clear(saved->events);
    json_array_extend(saved->events, news.events);
    json_decref(news.events);
    jobs_mark_saved(world->daemon->jobs, saved->id, news.next_event);
}

void daemon_end_turn(struct world *world) {
    struct jobs *jobs = world->daemon->jobs;
    jobs_step(jobs, now_ms(world));
    do
        graph_plan(world->graph);
    while (jobs_step(jobs, now_ms(world)));
    id_map_each (saved, &world->daemon->journal, struct saved_job)
        if (saved->is_changed)
            save(world, saved);
    list_each (node, &world->draining, struct node, in_draining)
        if (!jobs_need_worker(jobs, node->id))
            node_die(node);
}

void daemon_on_join(struct node *node, const struct worker_spec *spec) {
    struct daemon *daemon = node->world->daemon;
    node->lane = recorder_on_joined(&daemon->recorder, spec);
    jobs_add_worker(daemon->jobs,
                    &(struct job_worker){spec->id, spec->name, spec->host, spec->address,
                                         spec->has.threads, spec->has.memory_bytes},
                    0);
}

void daemon_on_loss(struct node *node) {
    struct world *world = node->world;
    jobs_remove_worker(world->daemon->jobs, node->id, "a worker was lost");
    graph_remove_worker(world->graph, node->worker, "its worker was lost");
    recorder_on_left(&world->daemon->recorder, node->lane, now_ms(world), LEAVING_LOST, "it died");
}

void daemon_drain(struct node *node) {
    struct world *world = node->world;
    node->is_unfit = true;
    list_append(&world->draining, &node->in_draining);
    graph_drain_worker(world->graph, node->worker);
    jobs_drain_worker(world->daemon->jobs, node->id);
}

void daemon_on_sent(struct node *node, const struct message *message) {
    struct world *world = node->world;
    if (!world->daemon->is_stopping)
        recorder_on_sent(&world->daemon->recorder, node->lane, now_ms(world), message);
}

static void on_note(struct node *node, const struct msg_note *note) {
    struct world *world = node->world;
    struct run_facts run;
    if (!graph_find_run(world->graph, note->run, &run))
        return;
    if (note->blob == 0) {
        jobs_on_note(world->daemon->jobs, job_id(run.owner_link), run.task, note->json, 0);
        return;
    }
    uint64_t delay_us = roll(world, world->has_faults && one_in(world, 10) ? 100000 : 5000);
    struct happening arrival = {world->now_us + delay_us, .kind = ATTACHMENT_ARRIVES, .node = node,
                                .attachment = {job_id(run.owner_link), run.task, note->blob}};
    buffer_append(&arrival.message, note->json.data, note->json.size);
    world_schedule(world, arrival);
}

void daemon_on_attachment(struct world *world, const struct happening *arrival) {
    const struct node *node = arrival->node;
    struct jobs *jobs = world->daemon->jobs;
    if (node->is_from_before_restart)
        return;
    if (node->alive && (!world->has_faults || !one_in(world, 300))) {
        jobs_on_note(jobs, arrival->attachment.job, arrival->attachment.task,
                     buffer_bytes(&arrival->message),
                     daemon_keep(world, arrival->attachment.value));
        return;
    }
    world->losses++;
    jobs_on_trouble(jobs, arrival->attachment.job, arrival->attachment.task,
                    &(struct error){ERROR_WORKER_LOST, "an attachment cannot be fetched"});
}

/* A job that has no other worker would fail for good. */
static bool may_fill_up(const struct node *node) {
    array_each (other, &node->world->nodes)
        if (*other != node && (*other)->worker != NULL && !(*other)->is_unfit)
            return true;
    return false;
}

static void on_answer(struct node *node, struct message answer) {
    struct world *world = node->world;
    struct run_facts run;
    if (answer.kind == MSG_DONE && graph_find_run(world->graph, answer.done.run, &run))
        jobs_on_peak_memory(run.owner_link, node->id, answer.done.peak_bytes);
    /* Some crashes stand for a full scratch folder. */
    if (answer.kind == MSG_FAILED && answer.failed.code == ERROR_CRASHED && one_in(world, 3) &&
        graph_find_run(world->graph, answer.failed.run, &run) && may_fill_up(node)) {
        node->is_unfit = true;
        jobs_on_full_scratch(run.owner_link, node->id, answer.failed.text);
        answer.failed.code = ERROR_WORKER_LOST;
    }
    graph_on_answer(world->graph, node->worker, &answer);
}

void daemon_on_message(struct node *node, const struct message *message) {
    struct world *world = node->world;
    recorder_on_heard(&world->daemon->recorder, node->lane, now_ms(world), message);
    if (message->kind == MSG_NOTE)
        on_note(node, &message->note);
    else
        on_answer(node, *message);
}

static void start(struct world *world) {
    struct daemon *daemon = world->daemon;
    daemon->is_stopping = false;
    daemon->jobs = jobs_new(
        world->graph, &(struct jobs_host){world, world_send_to_node, retain, world_release_blob,
                                          on_event, note_change, .find_kind = job_kind_find});
    recorder_open(&daemon->recorder, daemon->jobs, now_ms(world));
}

static void stop(struct daemon *daemon) {
    daemon->is_stopping = true;
    recorder_close(&daemon->recorder);
    jobs_free(daemon->jobs);
}

void daemon_open(struct world *world, struct daemon *daemon,
                 void (*hear)(struct world *world, uint64_t job, const json_t *event)) {
    *daemon = (struct daemon){.hear = hear};
    world->daemon = daemon;
    start(world);
}

void daemon_close(struct world *world) {
    stop(world->daemon);
    id_map_each (saved, &world->daemon->journal, struct saved_job) {
        hold_blobs(world, saved->record, false);
        json_decref(saved->record);
        json_decref(saved->events);
        free(saved);
    }
    id_map_free(&world->daemon->journal);
    world->daemon = NULL;
}

static void restore(struct world *world, const struct saved_job *saved) {
    /* The job takes parts of its record for its own. */
    struct job_news news = {.record = json_deep_copy(saved->record), .events = saved->events};
    EXPECT(world, job_snapshot_is_sound(news.record));
    jobs_restore(world->daemon->jobs, saved->id, &news, &(struct job_damage){&(struct id_map){0}},
                 now_ms(world));
    json_decref(news.record);
}

void daemon_restart(struct world *world) {
    struct daemon *daemon = world->daemon;
    daemon_end_turn(world);
    stop(daemon);
    array_each (node, &world->nodes) {
        if ((*node)->worker != NULL)
            graph_remove_worker(world->graph, (*node)->worker, "the scheduler has stopped");
        (*node)->worker = NULL;
        (*node)->is_from_before_restart = true;
    }
    uint64_t last_id = graph_new_id(world->graph);
    graph_free(world->graph);
    world->graph = world_new_graph(world);
    graph_skip_ids(world->graph, last_id);
    start(world);
    for (uint64_t job = 1; job <= daemon->journal.count; job++)
        restore(world, id_map_get(&daemon->journal, job));
    for (size_t i = 0, count = world->nodes.count; i < count; i++) {
        struct node *node = world->nodes.items[i];
        if (node->alive) {
            node_die(node);
            node_join(world, &node->has);
        }
    }
}
