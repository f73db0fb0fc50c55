#include "worker/worker.h"

void run_move(struct run *run, struct list *place) {
    if (run->place != NULL)
        list_remove(run->place, &run->link);
    if (run->executor != NULL)
        run->executor->run_count--;
    run->executor = NULL;
    if ((run->place = place) != NULL)
        list_append(place, &run->link);
}

void run_free(struct worker *worker, struct run *run) {
    run_move(run, NULL);
    id_map_take(&worker->runs, run->terms.run);
    array_each (blob, &run->blobs)
        blob_release(*blob);
    array_free(&run->blobs);
    blob_release(run->parcel);
    buffer_free(&run->orders);
    buffer_free(&run->tells);
    free(run);
}

bool run_has_begun(const struct run *run) {
    return run->executor != NULL && run->number < *run->executor->counter;
}

void run_fail(struct worker *worker, struct run *run, const struct error *error) {
    session_send(worker, &(struct message){MSG_FAILED, .failed = {run->terms.run, error->code,
                                                                  bytes_of_text(error->message)}});
    run_free(worker, run);
}

void run_hand_back(struct worker *worker, struct run *run) {
    session_send(worker, &(struct message){MSG_RETURNED, .returned = {run->terms.run}});
    run_free(worker, run);
}

static void start_if_fetched(struct worker *worker, struct run *run) {
    while (run->blobs_whole < run->blobs.count && run->blobs.items[run->blobs_whole]->whole)
        run->blobs_whole++;
    if (run->blobs_whole == run->blobs.count)
        dispatch_ready(worker, run);
}

void runs_accept(struct worker *worker, const struct message *order) {
    struct run *run = NEW(struct run);
    run->orders = worker->inputs;
    worker->inputs = (struct buffer){0};
    buffer_reserve(&run->orders, 64);
    message_encode(order, &run->orders);
    run->tenant = tenant_for(worker, order->run.owner);

    struct bytes unread = buffer_bytes(&run->orders);
    struct message message;
    struct error ignored;
    while (message_decode(&unread, &message, &ignored) && message.kind == MSG_INPUT)
        if (message.input.blob != 0)
            array_push(&run->blobs, holdings_obtain(worker, run->tenant, message.input.blob,
                                                    message.input.size, message.input.place));
    run->terms = message.run;
    if (order->run.plugin != 0)
        array_push(&run->blobs, holdings_obtain(worker, run->tenant, order->run.plugin,
                                                order->run.plugin_size, (struct bytes){0}));
    id_map_put(&worker->runs, order->run.run, run);
    run_move(run, &worker->fetching);
    start_if_fetched(worker, run);
}

static bool needs_blob(const struct run *run, const struct blob *wanted) {
    array_each (blob, &run->blobs)
        if (*blob == wanted)
            return true;
    return false;
}

void runs_on_fetched(struct worker *worker, const struct blob *blob, const struct error *error) {
    list_each (run, &worker->fetching, struct run, link) {
        if (error == NULL) {
            start_if_fetched(worker, run);
        } else if (needs_blob(run, blob)) {
            struct error failure = *error;
            error_prefix(&failure, "cannot fetch an input");
            /* The only other cause is a failed write, which is no reason to doubt the holder. */
            bool is_missing = error->code == ERROR_UNAVAILABLE;
            session_send(
                worker,
                &(struct message){MSG_FAILED, .failed = {run->terms.run, failure.code,
                                                         bytes_of_text(failure.message),
                                                         is_missing ? blob->id : 0, !is_missing}});
            run_free(worker, run);
        }
    }
}

void runs_on_tell(struct worker *worker, const struct message *tell) {
    struct run *run = id_map_get(&worker->runs, tell->tell.run);
    if (run == NULL)
        return;
    if (run->executor != NULL)
        channel_encode(tell, &run->executor->outgoing);
    /* The executor that it may yet move to has to hear this too. */
    if (!run_has_begun(run))
        channel_encode(tell, &run->tells);
}

static void keep_file(struct worker *worker, const struct run *run, uint64_t id, char *path,
                      uint64_t size) {
    holdings_keep(worker, run->tenant, blob_from_file(&worker->store, id, path, size));
    free(path);
}

static void keep_result(struct worker *worker, const struct run *run, struct msg_done *done) {
    if (done->bytes.size < done->size)
        keep_file(worker, run, done->run,
                  xasprintf(RESULT_FILE, run->tenant->folder, (unsigned long long)done->run),
                  done->size);
    else if (done->size > INLINE_BYTES_MAX)
        holdings_keep(worker, run->tenant,
                      blob_from_memory(&worker->store, done->run, done->bytes));
    else
        return;
    done->bytes.size = 0;
}

static void keep_attachment(struct worker *worker, const struct run *run, struct msg_note *note) {
    char *path = xasprintf(ATTACHMENT_FILE, run->tenant->folder, (unsigned long long)note->run,
                           (unsigned long long)note->blob);
    note->blob = BLOB_ATTACHMENT | ++worker->serial;
    keep_file(worker, run, note->blob, path, note->size);
}

static void pass_note_on(struct worker *worker, const struct run *run, struct message *message) {
    if (message->note.blob != 0)
        keep_attachment(worker, run, &message->note);
    session_send(worker, message);
}

static void pass_answer_on(struct executor *executor, struct run *run, struct message *message) {
    struct worker *worker = executor->worker;
    if (message->kind == MSG_DONE) {
        if (run->tenant->id < OWNER_FIRST_CLIENT)
            tenants_measure(worker);
        message->done.peak_bytes = run->tenant->peak_bytes;
        keep_result(worker, run, &message->done);
    }
    session_send(worker, message);
    run_free(worker, run);
    executor->answered++;
    executor->since_ms = uv_now(&worker->loop.uv);
    /* A process keeps the GPUs it started with, so only a rank's is used again, and not after a
     * failure, since some of CUDA's errors last as long as the process. */
    if (executor->gpus != 0 && (executor->rank_tag == 0 || message->kind != MSG_DONE))
        executor_kill(executor, NULL);
}

void runs_on_executor_message(struct executor *executor, struct message *message) {
    struct worker *worker = executor->worker;
    /* An executor works through its runs in order. */
    struct run *run = LIST_ITEM(executor->runs.first, struct run, link);
    if (run == NULL)
        return;
    switch (message->kind) {
    case MSG_NOTE: pass_note_on(worker, run, message); break;
    case MSG_OFFER: parcels_offer(worker, run, &message->offer); break;
    case MSG_FETCH: parcels_fetch(worker, run, &message->fetch); break;
    case MSG_WITHDRAW: parcels_withdraw(worker, run->tenant); break;
    default: pass_answer_on(executor, run, message);
    }
}
