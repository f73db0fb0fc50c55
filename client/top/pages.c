/* Laying out the screen. */
#include "client/top/top.h"

#include "common/clock.h"
#include "common/storage_usage.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    LINES_MIN = 10,
    COLUMNS_MIN = 40,
    CURVE_LINES_MIN = 7,
    NOTICE_MS = 5000,
    STUCK_LINES_MAX = 2
};

static void draw_title(const struct top *top) {
    struct pen pen = pen_at(0, TONE_PLAIN);
    const char *dashboard = json_get_text(top->status, "dashboard");
    pen_print_as(&pen, TONE_STRONG, " Copse ");
    if (top_is_out_of_date(top)) {
        pen_print_as(&pen, TONE_BAD, "No answer from %s for %" PRIu64 " s; trying again",
                     top->address, (clock_ms() - top->heard_ms) / 1000);
        return;
    }
    pen_print(&pen, "%s, up %s", top->address,
              format_duration(json_get_number(top->status, "seconds", 0)).text);
    if (dashboard != NULL && pen.x + 2 + (int)strlen(dashboard) < COLS) {
        pen.x = COLS - 1 - (int)strlen(dashboard);
        pen_print_as(&pen, TONE_ACCENT, "%s", dashboard);
    }
}

static double total(const json_t *list, const char *member) {
    double sum = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        sum += json_get_number(json_array_get(list, i), member, 0);
    return sum;
}

static void print_figure(struct pen *pen, const char *name, const char *figure) {
    pen_print_as(pen, TONE_FAINT, " %s ", name);
    pen_print(pen, "%s ", figure);
}

static int draw_summary(const struct top *top, int y) {
    const json_t *workers = json_object_get(top->status, "workers"),
                 *tasks = json_object_get(top->status, "tasks"),
                 *stuck = json_object_get(top->status, "stuck");
    struct pen pen = pen_at(y++, TONE_PLAIN);
    char text[160];
    print_figure(&pen, "Workers", format_count(json_array_size(workers)).text);
    snprintf(text, sizeof(text), "%.1f/%.0f", total(workers, "processor_cores"),
             total(workers, "threads"));
    print_figure(&pen, "Cores", text);
    print_figure(&pen, "Memory", brief_bytes(total(workers, "memory_bytes")).text);
    snprintf(
        text, sizeof(text), "%s running, %s queued, %s done",
        brief_count(json_get_number(tasks, "running", 0)).text,
        brief_count(json_get_number(tasks, "ready", 0) + json_get_number(tasks, "waiting", 0)).text,
        brief_count(json_get_number(tasks, "done", 0)).text);
    pen_print_as(&pen, TONE_FAINT, " Tasks ");
    pen_print(&pen, "%s", text);
    for (size_t i = 0; i < MIN(json_array_size(stuck), STUCK_LINES_MAX); i++, y++)
        screen_paragraph(y, y + 1, TONE_WARN, "%s cannot start: %s",
                         format_count(json_get_int(json_array_get(stuck, i), "tasks", 0)).text,
                         json_get_text(json_array_get(stuck, i), "reason"));
    return y;
}

/* NULL while the course that has come is another job's. */
static const struct course *course_of(const struct top *top, const json_t *job) {
    return top->course.job == (uint64_t)json_get_int(job, "job", -1) ? &top->course : NULL;
}

static const struct curve *curve_of(const struct top *top, const json_t *job) {
    size_t count = course_of(top, job) ? top->course.curves.count : 0;
    return count > 0 ? &top->course.curves.items[count - 1 - top->curve_steps % count] : NULL;
}

static struct pen begin_rule(int y) {
    struct pen pen = pen_at(y, TONE_FAINT);
    pen_print(&pen, "%s ", screen_symbol("─", "-"));
    return pen;
}

static void end_rule(struct pen *pen) {
    if (pen->x < pen->end)
        pen_print(pen, " ");
    pen_fill(pen, screen_symbol("─", "-"));
}

static void print_job_name(struct pen *pen, const json_t *job) {
    pen_print_as(pen, TONE_STRONG, "Job %" PRId64 ": %s, %s", json_get_int(job, "job", 0),
                 json_get_text(job, "kind"), json_get_text(job, "state"));
}

static void print_score(struct pen *pen, const struct top *top, const struct curve *curve) {
    const json_t *job = top_job(top),
                 *trial = json_object_get(json_object_get(job, "score"), "trial");
    pen_print_as(pen, TONE_PLAIN, "%s %.6g", curve->metric,
                 json_get_number(json_object_get(job, "metrics"), curve->metric,
                                 curve->points.items[curve->points.count - 1].y));
    if (trial != NULL)
        pen_print(pen, " in trial %lld", json_integer_value(trial));
    if (top->course.curves.count > 1)
        pen_print(pen, " (m: next metric)");
}

/* Why it waits or failed, and who holds it up. */
static int draw_remarks(const json_t *job, int y, int end) {
    const json_t *straggler = json_object_get(job, "straggler");
    bool has_failed = strcmp(json_get_text(job, "state"), "failed") == 0;
    if (json_get_text(job, "message") != NULL)
        y = screen_paragraph(y, end, has_failed ? TONE_BAD : TONE_WARN, "%s",
                             json_get_text(job, "message"));
    if (straggler != NULL)
        y = screen_paragraph(y, end, TONE_WARN, "Straggler %s: %s",
                             json_get_text(straggler, "worker"),
                             json_get_text(straggler, "reason"));
    return y;
}

/* Ends `back` entries before the last. With `wraps`, a long one takes several lines. */
static void draw_log(const struct course *course, int y, int end, size_t back, bool wraps) {
    enum { TIME_COLUMNS = 14 };
    size_t last = course ? course->log.count - back : 0, first = last;
    for (int lines = 0; first > 0; first--) {
        lines += wraps ? paragraph_lines(TIME_COLUMNS, course->log.items[first - 1].text) : 1;
        if (lines > end - y && first < last)
            break;
    }
    for (size_t i = first; course != NULL && i < course->log.count && y < end; i++) {
        const struct log_line *line = &course->log.items[i];
        struct pen pen = pen_at(y, TONE_FAINT);
        pen_print(&pen, "%*s", TIME_COLUMNS - 2, format_duration(line->seconds).text);
        y = paragraph_draw((struct pen){y, TIME_COLUMNS, COLS, line->tone}, wraps ? end : y + 1,
                           line->text);
    }
}

static void draw_selected_job(const struct top *top, int y, int end) {
    const json_t *job = top_job(top);
    const struct curve *curve = curve_of(top, job);
    if (job == NULL || y >= end)
        return;
    struct pen pen = begin_rule(y);
    print_job_name(&pen, job);
    if (curve != NULL) {
        pen_print(&pen, "  ");
        print_score(&pen, top, curve);
    }
    end_rule(&pen);
    y = draw_remarks(job, y + 1, end);
    if (curve != NULL)
        curve_draw(curve, y, end);
    else if (json_get_text(job, "message") == NULL)
        draw_log(course_of(top, job), y, end, 0, false);
}

/* The tables grow a line at a time in turn, and the selected job gets what is left. */
static void draw_cluster(struct top *top, int y, int end) {
    y = draw_summary(top, y);
    size_t wanted = CURVE_LINES_MIN + 1;
    for (size_t i = 0; i < PANE_COUNT; i++)
        wanted += 2 + MAX(top->tables[i].rows.count, 1);
    bool is_roomy = end - y >= (int)MIN(wanted, 26);
    int heights[PANE_COUNT] = {0}, spare = end - y - (is_roomy ? PANE_COUNT + 1 : 0);
    for (size_t i = 0; i < PANE_COUNT && spare >= 2; i++, spare -= 2)
        heights[(top->focus + i) % PANE_COUNT] = 2;
    spare -= top_job(top) != NULL && end - y >= 16 ? MAX(CURVE_LINES_MIN, (end - y) / 4) : 0;
    for (int before = 0; spare > 0 && spare != before;) {
        before = spare;
        for (size_t i = 0; i < PANE_COUNT && spare > 0; i++) {
            const struct table *table = &top->tables[i];
            bool grows = (size_t)heights[i] < 1 + table->rows.count + (table->filter[0] != '\0');
            heights[i] += grows;
            spare -= grows;
        }
    }
    for (size_t i = 0; i < PANE_COUNT; y += heights[i++]) {
        y += is_roomy;
        table_draw(&top->tables[i], y, y + heights[i], top->focus == i);
    }
    draw_selected_job(top, y + is_roomy, end);
}

static int draw_results(const struct course *course, const json_t *job, int y, int end) {
    const json_t *view = course ? course->view : NULL,
                 *importance = json_object_get(json_object_get(view, "end"), "importance"),
                 *best = json_array_get(json_object_get(view, "trials"), 0);
    struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(importance); i++)
        buffer_printf(&text, "%s%s %.0f%%", i > 0 ? ", " : "Gain: ",
                      json_get_text(json_array_get(importance, i), "feature"),
                      100 * json_get_number(json_array_get(importance, i), "gain", 0));
    y = screen_paragraph(y, MIN(y + 1, end), TONE_PLAIN, "%s", buffer_text(&text));
    text.size = 0;
    if (json_object_get(job, "score") != NULL && best != NULL) {
        buffer_printf(&text, "Best: trial %" PRId64 ", %.6g, ", json_get_int(best, "trial", 0),
                      json_get_number(best, "score", 0));
        json_write(&text, json_object_get(best, "params"));
    }
    y = screen_paragraph(y, end, TONE_GOOD, "%s", buffer_text(&text));
    text.size = 0;
    if (json_object_get(job, "storage") != NULL) {
        buffer_printf(&text, "Storage: ");
        storage_usage_describe(&text, json_object_get(job, "storage"));
    }
    y = screen_paragraph(y, end, TONE_PLAIN, "%s", buffer_text(&text));
    buffer_free(&text);
    return y;
}

static void draw_job(const struct top *top, const json_t *job, int y, int end) {
    const struct curve *curve = curve_of(top, job);
    const json_t *left = json_object_get(json_object_get(job, "progress"), "seconds_left");
    if (json_get_text(job, "data") != NULL)
        y = screen_paragraph(y, y + 2, TONE_PLAIN, "Data: %s", json_get_text(job, "data"));
    struct pen pen = pen_at(y++, TONE_PLAIN);
    pen_print(&pen, " Time: %s   ", format_duration(json_get_number(job, "seconds", 0)).text);
    if (json_get_text(job, "message") == NULL)
        job_print_progress(&pen, job, NULL);
    if (left != NULL)
        pen_print(&pen, ", %s left", format_duration(json_number_value(left)).text);
    y = draw_results(course_of(top, job), job, draw_remarks(job, y, end), end);
    if (curve != NULL && end - y >= CURVE_LINES_MIN) {
        int curve_end = y + MAX(CURVE_LINES_MIN, (end - y) * 3 / 5);
        pen = begin_rule(y);
        print_score(&pen, top, curve);
        end_rule(&pen);
        curve_draw(curve, y + 1, curve_end);
        y = curve_end;
    }
    if (end - y < 2)
        return;
    pen = begin_rule(y);
    pen_print_as(&pen, TONE_PLAIN, "Log");
    end_rule(&pen);
    draw_log(course_of(top, job), y + 1, end, 0, false);
}

static void draw_opened(struct top *top, int y, int end) {
    const json_t *job = top_job(top);
    const struct course *course = course_of(top, job);
    if (job == NULL) {
        screen_paragraph(y + 1, end, TONE_WARN, "The scheduler no longer has job %" PRIu64 ".",
                         top->opened);
        return;
    }
    long count = course ? (long)course->log.count : 0;
    /* Even if all are long, the first can be reached. */
    top->log_lines_back = MAX(MIN(top->log_lines_back, count - MAX((end - y) / 4, 1)), 0);
    struct pen pen = begin_rule(y++);
    print_job_name(&pen, job);
    if (top->page == PAGE_LOG)
        pen_print_as(&pen, TONE_PLAIN, "  its log, %s",
                     top->log_lines_back ? "scrolled back" : "to the latest line");
    end_rule(&pen);
    if (top->page == PAGE_LOG)
        draw_log(course, y, end, (size_t)top->log_lines_back, true);
    else
        draw_job(top, job, y, end);
}

static void draw_help(int y, int end) {
    static const char *const keys[][2] = {
        {"Tab, Shift-Tab", "go to the next list: workers, jobs, datasets"},
        {"Up, Down, k, j", "select; also PgUp, PgDn, Home, End"},
        {"s, r", "sort by the next column; reverse the order"},
        {"/", "filter the list as you type; Esc shows all again"},
        {"Enter, Esc", "open the selected job; go back"},
        {"l", "show the job's log"},
        {"m", "plot its next metric"},
        {"c", "cancel the job, after asking"},
        {"p", "pause or resume it, after asking"},
        {"d", "drain the selected worker, after asking"},
        {"?, h", "show this help"},
        {"q", "quit"},
        {"", ""},
        {"CPU", "the share of its threads that a worker keeps busy"},
        {"NET IN/OUT", "bytes a second, of its whole machine or container"},
        {"GPUS", "in use, of those it offers"},
        {"ROWS", "that it holds for jobs and datasets"},
        {"LEFT", "an estimate, for the job's present phase"},
    };
    for (size_t i = 0; i < COUNT_OF(keys) && ++y < end; i++) {
        struct pen pen = pen_at(y, TONE_PLAIN);
        pen_print_as(&pen, TONE_STRONG, " %-16s", keys[i][0]);
        pen_print(&pen, "%s", keys[i][1]);
    }
}

/* `hints` has a key and what it does in turn, with a bar after each. Those that fit are shown. */
static void draw_hints(struct pen *pen, const char *hints) {
    for (const char *action, *next; (action = strchr(hints, '|')) != NULL; hints = next + 1) {
        next = strchr(action + 1, '|');
        if (pen->x + 1 + (next - hints) > pen->end)
            return;
        pen_print_as(pen, TONE_STRONG, " %.*s", (int)(action - hints), hints);
        pen_print_as(pen, TONE_FAINT, " %.*s", (int)(next - action - 1), action + 1);
        pen->x++;
    }
}

static const char *hints_for(const struct top *top) {
    static const char *const by_pane[] = {
        "?|help|q|quit|Tab|next list|s|sort|/|filter|d|drain|",
        "?|help|q|quit|Tab|next list|s|sort|/|filter|Enter|open|l|log|c|cancel|p|pause|",
        "?|help|q|quit|Tab|next list|s|sort|/|filter|"};
    return top->shows_help         ? "Any key|goes back|"
           : top->page == PAGE_JOB ? "?|help|q|quit|Esc|back|l|log|m|next metric|c|cancel|p|pause|"
           : top->page == PAGE_LOG ? "?|help|q|quit|Esc|back|Up, Down|scroll|End|follow|"
                                   : by_pane[top->focus];
}

static void draw_footer(const struct top *top) {
    static const char *const verbs[] = {
        [ORDER_CANCEL] = "Cancel", [ORDER_PAUSE] = "Pause", [ORDER_RESUME] = "Resume"};
    struct pen pen = pen_at(LINES - 1, TONE_PLAIN);
    if (top->question.started_ms != 0) {
        pen.tone = TONE_FOCUSED_HEADING;
        if (top->question.kind != ORDER_DRAIN)
            pen_print(&pen, " %s job %" PRIu64 "? y/n", verbs[top->question.kind],
                      top->question.job);
        else
            pen_print(&pen, " Drain worker %s? y/n  It hands over its work and exits.",
                      top->question.worker);
        pen_fill(&pen, " ");
    } else if (top->is_filtering) {
        pen_print_as(&pen, TONE_STRONG, " Filter: %s_ ", top->tables[top->focus].filter);
        draw_hints(&pen, "Enter|keep|Esc|show all|");
    } else if (top->notice[0] != '\0' && clock_ms() - top->notice_ms < NOTICE_MS) {
        pen_print_as(&pen, TONE_WARN, " %s", top->notice);
    } else if (top->trouble[0] != '\0') {
        pen_print_as(&pen, TONE_BAD, " %s", top->trouble);
    } else {
        draw_hints(&pen, hints_for(top));
    }
}

void top_draw(struct top *top) {
    erase();
    if (LINES < LINES_MIN || COLS < COLUMNS_MIN) {
        screen_paragraph(0, LINES, TONE_PLAIN, "The window is too small: it needs %d by %d.",
                         COLUMNS_MIN, LINES_MIN);
        top->question = (struct order){0};
    } else {
        draw_title(top);
        if (top->shows_help)
            draw_help(1, LINES - 1);
        else if (top->page == PAGE_CLUSTER)
            draw_cluster(top, 1, LINES - 1);
        else
            draw_opened(top, 1, LINES - 1);
        draw_footer(top);
    }
    refresh();
}
