/* For clusters whose daemons must be handed a key before any of them has run. */
#include "client/cli/cli.h"

#include "proto/key.h"

#include <unistd.h>

static const struct flag key_flags[] = {
    {"file", "FILE", "where to write it; it must not exist", OPTION_PATH,
     OPTION_REQUIRED | OPTION_OPERAND},
    {"json", NULL, "print JSON Lines on standard output", OPTION_SWITCH},
    {0},
};

static bool make_key(struct cli *cli, struct error *error) {
    const char *path = json_get_text(cli->flags, "file");
    if (access(path, F_OK) == 0)
        return fail(error, "%s exists already, and a cluster may depend on it", path);
    if (!key_load_or_create(path, &(struct key){0}, error))
        return false;
    if (cli->json)
        cli_print_json(json_pack("{ss}", "event", "done"));
    return true;
}

const struct command key_command = {"key", "Make a key for a new cluster",
                                    (const struct flag *const[]){key_flags, NULL}, make_key};
