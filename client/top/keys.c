/* What each key does. */
#include "client/top/top.h"

#include "client/cli/cli.h"

#include <limits.h>
#include <wchar.h>
#include <wctype.h>

enum { ESCAPE = 27, DELETE = 127, FORM_FEED = 12, FAR = 1 << 30 };

/* Function keys act as the letters that do the same. */
static int as_letter(int function_key) {
    static const int letters[][2] = {{KEY_UP, 'k'},     {KEY_DOWN, 'j'},   {KEY_HOME, 'g'},
                                     {KEY_END, 'G'},    {KEY_PPAGE, 'b'},  {KEY_NPAGE, ' '},
                                     {KEY_ENTER, '\n'}, {KEY_RIGHT, '\n'}, {KEY_LEFT, ESCAPE},
                                     {KEY_BTAB, 'T'},   {KEY_F(1), '?'},   {KEY_F(10), 'q'}};
    for (size_t i = 0; i < COUNT_OF(letters); i++)
        if (letters[i][0] == function_key)
            return letters[i][1];
    return 0;
}

static void edit_filter(struct top *top, int key, bool is_function_key) {
    char *filter = top->tables[top->focus].filter, typed[MB_LEN_MAX];
    size_t size = strlen(filter), typed_size;
    if (is_function_key ? key == KEY_BACKSPACE : key == DELETE || key == '\b') {
        while (size > 0 && (filter[--size] & 0xc0) == 0x80)
            continue;
    } else if (is_function_key || key == '\n' || key == '\t' || key == ESCAPE) {
        top->is_filtering = false;
        size = key == ESCAPE ? 0 : size;
    } else if (iswprint((wint_t)key) && (typed_size = wcrtomb(typed, key, &(mbstate_t){0})) <
                                            sizeof(top->tables->filter) - size) {
        memcpy(filter + size, typed, typed_size);
        size += typed_size;
    }
    filter[size] = '\0';
}

static void ask(struct top *top, struct order question) {
    question.started_ms = json_get_int(top->status, "started_ms", 0);
    if (top_is_out_of_date(top))
        top_notify(top, "Not while the scheduler is out of reach");
    else
        top->question = question;
}

static void ask_about_job(struct top *top, struct order question) {
    const json_t *job = top_job(top);
    question.job = (copse_job)json_get_int(job, "job", 0);
    if (question.kind == ORDER_PAUSE && json_get_bool(job, "paused"))
        question.kind = ORDER_RESUME;
    if (job == NULL || (top->page == PAGE_CLUSTER && top->focus != PANE_JOBS))
        top_notify(top, "Select a job first: Tab moves between the lists");
    else if (job_is_over(job))
        top_notify(top, "That job has ended already");
    else
        ask(top, question);
}

static void ask_to_drain(struct top *top) {
    const json_t *worker = table_selection(&top->tables[PANE_WORKERS]);
    struct order question = {ORDER_DRAIN};
    if (worker == NULL || top->focus != PANE_WORKERS) {
        top_notify(top, "Select a worker first: Tab moves between the lists");
        return;
    }
    snprintf(question.worker, sizeof(question.worker), "%s", json_get_text(worker, "name"));
    ask(top, question);
}

static void open_job(struct top *top, enum page page) {
    if (top_job(top) == NULL) {
        top_notify(top, "There is no job to open");
        return;
    }
    top->opened = (copse_job)json_get_int(top_job(top), "job", 0);
    top->page_before_log = top->page;
    top->page = page;
    top->log_lines_back = 0;
}

/* How far a key moves down, or 0. */
static long distance(int key, long page_lines) {
    switch (key) {
    case 'j': return 1;
    case 'k': return -1;
    case ' ': return page_lines;
    case 'b': return -page_lines;
    case 'G': return FAR;
    case 'g': return -FAR;
    default: return 0;
    }
}

static void on_cluster_key(struct top *top, int key) {
    struct table *table = &top->tables[top->focus];
    switch (key) {
    case '\t': top->focus = (top->focus + 1) % PANE_COUNT; break;
    case 'T': top->focus = (top->focus + PANE_COUNT - 1) % PANE_COUNT; break;
    case 's': table_sort_next(table); break;
    case 'r': table->is_reversed = !table->is_reversed; break;
    case '/': top->is_filtering = true; break;
    case ESCAPE: table->filter[0] = '\0'; break;
    case '\n': open_job(top, PAGE_JOB); break;
    case 'd': ask_to_drain(top); break;
    default:
        if (distance(key, table->lines) != 0)
            table_move(table, distance(key, table->lines));
    }
}

static void on_page_key(struct top *top, int key) {
    if (key == 'q')
        top->has_quit = true;
    else if (key == '?' || key == 'h')
        top->shows_help = true;
    else if (key == FORM_FEED)
        clearok(curscr, true);
    else if (key == 'm')
        top->curve_steps++;
    else if (key == 'c')
        ask_about_job(top, (struct order){ORDER_CANCEL});
    else if (key == 'p')
        ask_about_job(top, (struct order){ORDER_PAUSE});
    else if (key == 'l' && top->page != PAGE_LOG)
        open_job(top, PAGE_LOG);
    else if (top->page == PAGE_CLUSTER)
        on_cluster_key(top, key);
    else if (key == ESCAPE || key == 'l')
        top->page = top->page == PAGE_LOG ? top->page_before_log : PAGE_CLUSTER;
    else
        top->log_lines_back -= distance(key, LINES - 4);
}

void top_on_key(struct top *top, int key, bool is_function_key) {
    if (is_function_key && key == KEY_RESIZE)
        return;
    top->notice[0] = '\0';
    if (top->question.started_ms != 0) {
        if (!is_function_key && (key == 'y' || key == 'Y'))
            feed_order(top->feed, &top->question);
        top->question = (struct order){0};
    } else if (top->shows_help) {
        top->shows_help = false;
    } else if (top->is_filtering) {
        edit_filter(top, key, is_function_key);
    } else {
        on_page_key(top, is_function_key ? as_letter(key) : key);
    }
}
