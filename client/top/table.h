/* A list from the cluster's status as a table that can be sorted, filtered and moved through. */
#pragma once

#include "client/top/screen.h"
#include "common/array.h"
#include "common/json.h"
#include "common/text.h"

struct column {
    const char *title;
    int width;       /* 0: it shares what is left */
    int columns_min; /* of the terminal, for it to be shown */
    /* NULL prints the text that is `member`. */
    void (*print)(struct pen *pen, const json_t *row, const char *member);
    const char *member;
    /* Sorting is by `member`, as a share of this one if it is given. Numbers go highest first. */
    const char *whole;
};

struct table_kind {
    const char *list;             /* the status's member */
    const struct column *columns; /* the first identifies a row; a zeroed one ends them */
    const char *when_empty;
    int (*tier)(const json_t *row); /* may be NULL; in the first order, lower ones go first */
};

struct table {
    const struct table_kind *kind;
    size_t sorted_by;
    bool is_reversed;
    char filter[64];
    ARRAY(json_t *) rows; /* borrowed from the status */
    size_t total;         /* before the filter */
    /* The selection stays with its row however the rows move. Until one is chosen, it is the first.
     */
    json_t *chosen_id;
    size_t selected, first_shown;
    int lines; /* for rows, as last drawn */
};

void table_update(struct table *table, const json_t *status);
/* NULL if there are no rows. */
const json_t *table_selection(const struct table *table);
void table_move(struct table *table, long rows);
/* By the next column that is shown. */
void table_sort_next(struct table *table);
/* With its heading, on the lines from `y` up to `end`. */
void table_draw(struct table *table, int y, int end, bool has_focus);
void table_free(struct table *table);

/* columns.c */
extern const struct table_kind workers_kind, jobs_kind, datasets_kind;
struct short_text brief_bytes(double bytes);
struct short_text brief_count(double count);
void job_print_progress(struct pen *pen, const json_t *job, const char *unused);
