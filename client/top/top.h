/* The state of `copse top`, shared by its files. */
#pragma once

#include "client/top/course.h"
#include "client/top/feed.h"
#include "client/top/table.h"

enum pane { PANE_WORKERS, PANE_JOBS, PANE_DATASETS, PANE_COUNT };
enum page { PAGE_CLUSTER, PAGE_JOB, PAGE_LOG };

struct top {
    struct feed *feed;
    const char *address;
    json_t *status;
    uint64_t heard_ms, interval_ms;
    char trouble[256];

    struct table tables[PANE_COUNT];
    enum pane focus;
    enum page page, page_before_log;
    copse_job opened; /* on the pages of a job and of its log */
    struct course course;
    size_t curve_steps; /* back from the last metric */
    long log_lines_back;

    bool shows_help, is_filtering, has_quit;
    struct order question; /* awaits a yes if its `started_ms` is set */
    char notice[256];
    uint64_t notice_ms;
};

/* top.c */
/* The status's entry of the job that is opened, or else selected; NULL if there is none. */
const json_t *top_job(const struct top *top);
bool top_is_out_of_date(const struct top *top);
void top_notify(struct top *top, const char *text);

/* keys.c. `is_function_key` is for ncurses's KEY_ codes. */
void top_on_key(struct top *top, int key, bool is_function_key);

/* pages.c */
void top_draw(struct top *top);
