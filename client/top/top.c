/* `copse top`: the cluster, live, in a terminal. */
#include "client/top/top.h"

#include "client/cli/cli.h"
#include "common/clock.h"
#include "proto/address.h"

#include <poll.h>
#include <unistd.h>

enum { LATE_MS = 2000, REDRAW_MS = 500, SIGNAL_CHECK_MS = 50 };

const json_t *top_job(const struct top *top) {
    if (top->page == PAGE_CLUSTER)
        return table_selection(&top->tables[PANE_JOBS]);
    size_t i;
    const json_t *job;
    json_array_foreach (json_object_get(top->status, "jobs"), i, job)
        if ((copse_job)json_get_int(job, "job", 0) == top->opened)
            return job;
    return NULL;
}

bool top_is_out_of_date(const struct top *top) {
    return top->trouble[0] != '\0' || clock_ms() - top->heard_ms > top->interval_ms + LATE_MS;
}

void top_notify(struct top *top, const char *text) {
    snprintf(top->notice, sizeof(top->notice), "%s", text);
    top->notice_ms = clock_ms();
}

static void take_status(struct top *top, json_t *status) {
    if (json_get_int(status, "started_ms", 0) != json_get_int(top->status, "started_ms", 0))
        top_notify(top, "The scheduler has been restarted");
    json_decref(top->status);
    top->status = status;
    top->heard_ms = clock_ms();
}

static void take_news(struct top *top) {
    struct news news = feed_take(top->feed);
    if (!news.is_new)
        return;
    memcpy(top->trouble, news.trouble, sizeof(top->trouble));
    if (news.status != NULL)
        take_status(top, news.status);
    if (news.outcome[0] != '\0')
        top_notify(top, news.outcome);
    if (news.course == NULL)
        return;
    size_t lines_before = top->course.job == news.job ? top->course.log.count : 0;
    course_free(&top->course);
    top->course = course_from_view(news.job, news.course);
    if (top->log_lines_back > 0)
        top->log_lines_back += (long)(top->course.log.count - lines_before);
}

static void update_tables(struct top *top) {
    for (size_t i = 0; i < PANE_COUNT; i++)
        table_update(&top->tables[i], top->status);
}

static void watch(struct top *top) {
    struct pollfd inputs[] = {{STDIN_FILENO, POLLIN}, {feed_doorbell(top->feed), POLLIN}};
    for (update_tables(top); !top->has_quit && !screen_is_told_to_close(); update_tables(top)) {
        feed_follow(top->feed, (copse_job)json_get_int(top_job(top), "job", 0));
        top_draw(top);
        poll(inputs, COUNT_OF(inputs), REDRAW_MS);
        top->has_quit = inputs[0].revents & (POLLHUP | POLLERR | POLLNVAL);
        /* Keys first: they are meant for the rows that were on the screen. */
        wint_t key;
        for (int kind; !top->has_quit && (kind = get_wch(&key)) != ERR; update_tables(top))
            top_on_key(top, (int)key, kind == KEY_CODE_YES);
        take_news(top);
    }
}

static bool print_statuses(struct cli *cli, uint64_t interval_ms, struct error *error) {
    cli_catch_signals();
    while (!cli_interrupted() && !ferror(stdout)) {
        uint64_t due_ms = clock_ms() + interval_ms;
        json_t *status = cli_status(cli, error);
        if (status == NULL)
            return false;
        cli_print_json(status);
        while (!cli_interrupted() && clock_ms() < due_ms)
            usleep(SIGNAL_CHECK_MS * 1000);
    }
    return true;
}

static bool run_top(struct cli *cli, struct error *error) {
    const char *named = json_get_text(cli->flags, "scheduler");
    struct address address;
    struct top top = {.interval_ms = (uint64_t)json_get_int(cli->flags, "interval", 0),
                      .tables = {{&workers_kind}, {&jobs_kind}, {&datasets_kind}},
                      .focus = PANE_JOBS};
    if (cli->json)
        return cli_connect(cli, error) && print_statuses(cli, top.interval_ms, error);
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return fail_usage(error, "top needs a terminal: use `copse status`, or `copse top --json`");
    if (!address_of_scheduler(named, &address, error) || !cli_connect(cli, error) ||
        (top.status = cli_status(cli, error)) == NULL)
        return false;
    struct address_text shown = address_format(&address);
    bool ok = screen_open(error);
    if (ok) {
        top.address = shown.text;
        top.heard_ms = clock_ms();
        top.feed =
            feed_start(cli->client, named, json_get_text(cli->flags, "key"), top.interval_ms);
        cli->client = NULL;
        watch(&top);
        screen_close();
        feed_stop(top.feed);
    }
    for (size_t i = 0; i < PANE_COUNT; i++)
        table_free(&top.tables[i]);
    course_free(&top.course);
    json_decref(top.status);
    return ok;
}

static const struct flag top_flags[] = {
    {"interval", "TIME", "how often to refresh", OPTION_DURATION, 0, "1s", 100, 3600000}, {0}};
const struct command top_command = {"top", "Watch and steer the cluster live; ? lists the keys",
                                    (const struct flag *const[]){top_flags, connection_flags, NULL},
                                    run_top};
