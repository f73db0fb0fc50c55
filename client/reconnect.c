/* Jobs outlive a connection, so the calls about them make a new one when it is lost. Futures do
 * not. */
#include "client/client.h"

#include "common/clock.h"

#include <sys/param.h>
#include <unistd.h>

enum { PAUSE_MS = 100 };

static uint64_t patience_end_ms(const copse_client *client) {
    return client->lost_ms + client->welcome.patience_ms;
}

bool client_may_retry(copse_client *client) {
    if (client->broken.code != ERROR_UNAVAILABLE || client->has_given_up)
        return false;
    if (client->lost_ms == 0) {
        client->lost_ms = clock_ms();
        client->loss = client->broken;
        client->has_unreported_loss = true;
    }
    return true;
}

static bool give_up(copse_client *client, const char *why, struct error *error) {
    client->has_given_up = true;
    error_set(&client->broken, ERROR_UNAVAILABLE, "%s, and %s", client->loss.message, why);
    *error = client->broken;
    return false;
}

static void dial_again(copse_client *client) {
    dialer_close(&client->dialer, 0);
    futures_lose_all(client);
    client->broken.code = ERROR_NONE;
    client->welcomed = false;
    client->silent_ms = client->pings = client->events.tag = 0;
    struct error error;
    if (!client_dial(client, &error))
        error_set(&client->broken, ERROR_UNAVAILABLE, "%s", error.message);
}

bool client_mend(copse_client *client, uint64_t deadline_ms, struct error *error) {
    while (client->broken.code != ERROR_NONE || !client->welcomed) {
        if (client->broken.code != ERROR_NONE && !client_may_retry(client)) {
            *error = client->broken;
            return false;
        }
        if (clock_ms() >= patience_end_ms(client))
            return give_up(client, "it did not come back", error);
        if (client->broken.code != ERROR_NONE && clock_ms() < client->dialled_ms + PAUSE_MS)
            usleep(1000 * (useconds_t)(PAUSE_MS / 10));
        else if (client->broken.code != ERROR_NONE)
            dial_again(client);
        else
            client_await(client, MIN(deadline_ms, patience_end_ms(client)), error);
        if (!client->welcomed && clock_ms() >= deadline_ms)
            return fail_as(error, ERROR_TIMEOUT, "timed out: %s", client->loss.message);
    }
    return client->welcome.identity == client->identity ||
           give_up(client,
                   "the one there now does not have its jobs; start schedulers with --state to "
                   "keep them",
                   error);
}
