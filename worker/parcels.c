/* An offered parcel is a blob of its job whose id follows from the run and its number, so
 * another worker can ask for it without a word from the scheduler. */
#include "worker/worker.h"

static uint64_t parcel_id(uint64_t run, uint64_t number) {
    return BLOB_PARCEL | (run * PARCELS_PER_RUN_MAX + number) % BLOB_PARCEL;
}

void parcels_offer(struct worker *worker, const struct run *run, const struct msg_offer *offer) {
    char *path = bytes_to_text(offer->path);
    uint64_t id = parcel_id(run->terms.run, offer->number);
    holdings_keep(worker, run->tenant,
                  offer->is_lent ? blob_borrow_file(&worker->store, id, path, offer->size)
                                 : blob_from_file(&worker->store, id, path, offer->size));
    free(path);
}

static void answer(const struct run *run, const struct error *error) {
    struct message message = {.kind = MSG_FETCHED};
    if (error == NULL) {
        message.fetched = (struct msg_fetched){.size = run->parcel->size,
                                               .text = bytes_of_text(run->parcel->path)};
    } else {
        /* The only other cause is a failed write, which is no fault of the other worker's. */
        message.fetched = (struct msg_fetched){
            .code = error->code == ERROR_UNAVAILABLE ? ERROR_WORKER_LOST : error->code,
            .text = bytes_of_text(error->message)};
    }
    channel_encode(&message, &run->executor->outgoing);
}

void parcels_fetch(struct worker *worker, struct run *run, const struct msg_fetch *fetch) {
    uint64_t id = parcel_id(fetch->run, fetch->number);
    blob_release(run->parcel);
    run->parcel = NULL;
    struct address_text own_address = address_format(&worker->address);
    if (!bytes_equal(fetch->address, bytes_of_text(own_address.text))) {
        run->parcel = holdings_pull_parcel(worker, id, fetch->address);
        return;
    }
    struct blob *parcel = id_map_get(&worker->blobs, id);
    if (parcel != NULL) {
        run->parcel = blob_retain(parcel);
        answer(run, NULL);
    } else {
        struct error error;
        error_set(&error, ERROR_UNAVAILABLE, "it is no longer there");
        answer(run, &error);
    }
}

/* A failed copy stays until its run ends, so that the executor can see that scratch is full. */
void parcels_on_pulled(struct worker *worker, const struct blob *parcel,
                       const struct error *error) {
    list_each (executor, &worker->executors, struct executor, link) {
        const struct run *run = LIST_ITEM(executor->runs.first, struct run, link);
        if (run != NULL && run->parcel == parcel)
            answer(run, error);
    }
}

void parcels_withdraw(struct worker *worker, const struct tenant *tenant) {
    id_map_each (blob, &worker->blobs, struct blob)
        if (blob->owner == tenant->id && (blob->id & BLOB_PARCEL) && !blob->is_borrowed)
            holdings_free(worker, blob->id);
}
