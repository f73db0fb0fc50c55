#include "client/cli/cli.h"

#include "proto/job_options.h"

#include <string.h>

static const struct command *const commands[] = {
    &run_command,    &status_command, &top_command,    &jobs_command,  &show_command,
    &logs_command,   &wait_command,   &cancel_command, &pause_command, &resume_command,
    &report_command, &drain_command,  &key_command};

static void print_usage(FILE *stream) {
    fputs("Train XGBoost models and run tasks, on this machine or a cluster.\n\nUsage: copse "
          "COMMAND [OPTION]...\n\n",
          stream);
    for (const struct job_schema *schema = job_schemas; schema->kind != NULL; schema++)
        fprintf(stream, "  %-10s%s\n", schema->kind, schema->summary);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`copse COMMAND --help` lists a command's options. `copse --version` prints the "
          "release.\n"
          "Exit status: 0 done, 1 failed, 2 wrong usage, 75 worth trying again.\n",
          stream);
}

static bool run_plain(struct cli *cli, const struct command *command, char **arguments,
                      struct error *error) {
    if (flags_want_help(arguments)) {
        char *usage = xasprintf("copse %s", command->name);
        flags_print_help(usage, command->summary, command->groups);
        free(usage);
        return true;
    }
    return flags_collect(command->groups, arguments, cli->flags, error) && command->run(cli, error);
}

static bool run(struct cli *cli, char **arguments, struct error *error) {
    struct nearest nearest = {.wanted = cli->command};
    for (const struct job_schema *schema = job_schemas; schema->kind != NULL; schema++) {
        if (strcmp(schema->kind, cli->command) == 0)
            return job_command_run(cli, schema, arguments, error);
        nearest_offer(&nearest, schema->kind);
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i]->name, cli->command) == 0)
            return run_plain(cli, commands[i], arguments, error);
        nearest_offer(&nearest, commands[i]->name);
    }
    if (nearest.best != NULL)
        return fail_usage(error, "unknown command \"%s\"; did you mean %s?", cli->command,
                          nearest.best);
    return fail_usage(error, "unknown command \"%s\"; `copse --help` lists them", cli->command);
}

enum { EXIT_UNMET_REQUIREMENT = 3 };

static void report(const struct cli *cli, const struct error *error) {
    print_inert(stderr, "copse: %s", error->message);
    if (cli->json && !cli->has_printed_end)
        cli_print_json(json_pack("{ss si so}", "event", "failed", "status", error->code, "message",
                                 json_readable(bytes_of_text(error->message))));
}

int main(int argc, char **argv) {
    output_open();
    if (flags_mention(argv + 1, "--version")) {
        printf("copse %s\n", copse_version());
        return output_exit_status("copse");
    }
    if (argc < 2 || strcmp(argv[1], "help") == 0 || flags_want_help((char *[]){argv[1], NULL})) {
        print_usage(argc < 2 ? stderr : stdout);
        return argc < 2 ? 2 : output_exit_status("copse");
    }
    struct cli cli = {argv[1], json_object(), flags_mention(argv + 2, "--json")};
    struct error error;
    bool ok = run(&cli, argv + 2, &error) && output_flush(&error);
    if (!ok)
        report(&cli, &error);
    else if (cli.has_unmet_requirement)
        print_inert(stderr, "copse: the model does not meet --require");
    copse_close(cli.client);
    local_cluster_stop(&cli.local);
    json_decref(cli.flags);
    return !ok ? error_exit_status(&error) : cli.has_unmet_requirement ? EXIT_UNMET_REQUIREMENT : 0;
}
