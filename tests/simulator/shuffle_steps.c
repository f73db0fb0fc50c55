/* The simulated shuffle. A query is a run of neighbouring rows, and the first queries go to the
 * last destination. */
#include "tests/simulator/steps.h"

enum { SENDER_BYTES = 64 };

static void pack_rows(const struct step_run *run, struct row_transfer transfer,
                      struct parcels *parcels, struct tally *sum) {
    stretch_list found = {0};
    scratch_find_rows(run, &ARGUMENTS_OF(PACK, run)->rows, transfer.set, transfer.first,
                      transfer.end, &found);
    array_each (stretch, &found) {
        array_push(&parcels->rows, (struct parcel_rows){*stretch, transfer.destination});
        tally_add(sum, tally_of(run->spec, *stretch));
    }
    array_free(&found);
}

bool simulate_pack(struct step_run *run) {
    const struct pack_arguments *arguments = ARGUMENTS_OF(PACK, run);
    struct scratch_folder *folder = scratch_of(run->node, run->owner);
    struct parcels *parcels = NEW(struct parcels);
    *parcels = (struct parcels){arguments->query_destinations, spec_classes(run->spec)};
    struct tally sum = {0};
    for (size_t i = 0; i < arguments->transfers.count; i++)
        pack_rows(run, arguments->transfers.items[i], parcels, &sum);
    for (size_t set = 0; parcels->query_destinations > 0 && set < spec_set_count(run->spec); set++)
        pack_rows(run, (struct row_transfer){set, .end = UINT64_MAX}, parcels, &sum);
    scratch_withdraw_parcels(folder);
    id_map_put(&folder->parcels, run->id, parcels);
    struct token *line = give_result(run, TOKEN_SENDERS, SENDER_BYTES);
    array_push(&line->senders,
               (struct sender){node_at(run->world, bytes_of_text(arguments->address)), run->id});
    return give_report(run, STEP_REPORT(PACK, sum.rows, sum.valid_rows));
}

bool simulate_merge_senders(struct step_run *run) {
    const struct merge_arguments *arguments = ARGUMENTS_OF(MERGE_SENDERS, run);
    struct token *lines = give_result(run, TOKEN_SENDERS, 0);
    for (size_t i = 0; i < arguments->results.count; i++) {
        const struct token *part = required_input(run, arguments->results.items[i], TOKEN_SENDERS);
        array_each (sender, &part->senders)
            array_push(&lines->senders, *sender);
        lines->size += part->size;
    }
    return true;
}

static void unpack_rows(const struct step_run *run, const struct parcels *parcels,
                        struct tally *sum) {
    uint64_t destination = ARGUMENTS_OF(UNPACK, run)->destination;
    uint64_t destinations = parcels->query_destinations;
    bool has_parcel = destination < destinations;
    array_each (rows, &parcels->rows) {
        struct stretch stretch = rows->stretch;
        if (destination < destinations) {
            struct stretch set = {.end = run->world->steps->source.rows[stretch.set]};
            struct stretch queries =
                stretch_part(set, destinations - 1 - destination, destinations);
            stretch = stretch_within(stretch, queries.first, queries.end);
        } else if (destinations > 0 || rows->destination != destination) {
            continue;
        }
        has_parcel = true;
        tally_add(sum, tally_of(run->spec, stretch));
    }
    REQUIRE(run, has_parcel, "a sender has offered no parcel to this destination");
    REQUIRE(run, parcels->classes == spec_classes(run->spec), "a parcel has other classes");
}

static const struct parcels *fetch(const struct step_run *run, struct sender sender) {
    const struct scratch_folder *folder = id_map_get(&sender.node->folders, run->owner);
    if (folder == NULL || (run->world->has_faults && one_in(run->world, 200)))
        return NULL;
    return id_map_get(&folder->parcels, sender.run);
}

bool simulate_unpack(struct step_run *run) {
    const struct unpack_arguments *arguments = ARGUMENTS_OF(UNPACK, run);
    struct tally sum = {0};
    required_input(run, arguments->schema, TOKEN_SCHEMA);
    for (size_t i = 0; i < arguments->senders.count; i++) {
        const struct token *lines = required_input(run, arguments->senders.items[i], TOKEN_SENDERS);
        array_each (sender, &lines->senders) {
            const struct parcels *parcels = fetch(run, *sender);
            if (parcels == NULL) {
                error_set(&run->error, ERROR_WORKER_LOST, "a parcel cannot be fetched");
                return true;
            }
            unpack_rows(run, parcels, &sum);
        }
    }
    struct token *moved =
        give_result(run, TOKEN_MOVED, (sum.rows + sum.valid_rows) * BYTES_PER_ROW);
    moved->tally = sum;
    moved->made_for = spec_classes(run->spec);
    return give_report(run, STEP_REPORT(UNPACK, sum.rows, sum.valid_rows));
}
