#include "client/top/table.h"

#include <sys/param.h>

static double rank_of(const json_t *row, const struct column *column) {
    const json_t *value = json_object_get(row, column->member);
    double figure = json_is_object(value)  ? json_get_number(value, "seconds_left", 0)
                    : json_is_array(value) ? (double)json_array_size(value)
                                           : json_number_value(value);
    return column->whole ? figure / MAX(json_get_number(row, column->whole, 1), 1) : figure;
}

static int compare_in(const struct column *column, const json_t *a, const json_t *b) {
    const char *a_text = json_get_text(a, column->member),
               *b_text = json_get_text(b, column->member);
    if (a_text != NULL || b_text != NULL)
        return strverscmp(a_text ? a_text : "", b_text ? b_text : "");
    return (rank_of(a, column) < rank_of(b, column)) - (rank_of(a, column) > rank_of(b, column));
}

static int compare(const void *left, const void *right, void *context) {
    const struct table *table = context;
    const struct column *columns = table->kind->columns;
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    int order = table->sorted_by == 0 && table->kind->tier
                    ? table->kind->tier(a) - table->kind->tier(b)
                    : 0;
    if (order == 0)
        order = compare_in(&columns[table->sorted_by], a, b) * (table->is_reversed ? -1 : 1);
    return order != 0 ? order : compare_in(&columns[0], a, b);
}

static bool matches(const struct table *table, const json_t *row) {
    for (const struct column *column = table->kind->columns; column->title != NULL; column++) {
        const char *text = json_get_text(row, column->member);
        if (text != NULL && strcasestr(text, table->filter) != NULL)
            return true;
    }
    int64_t number;
    return text_to_integer(table->filter, &number) &&
           number == json_get_int(row, table->kind->columns[0].member, -1);
}

static json_t *id_of(const struct table *table, size_t index) {
    return json_object_get(table->rows.items[index], table->kind->columns[0].member);
}

void table_update(struct table *table, const json_t *status) {
    const json_t *all = json_object_get(status, table->kind->list);
    table->total = json_array_size(all);
    table->rows.count = 0;
    for (size_t i = 0; i < table->total; i++)
        if (matches(table, json_array_get(all, i)))
            array_push(&table->rows, json_array_get(all, i));
    if (table->rows.count > 1)
        qsort_r(table->rows.items, table->rows.count, sizeof(json_t *), compare, table);
    table->selected = table->chosen_id ? MIN(table->selected, MAX(table->rows.count, 1) - 1) : 0;
    for (size_t i = 0; i < table->rows.count; i++)
        if (json_equal(id_of(table, i), table->chosen_id))
            table->selected = i;
}

const json_t *table_selection(const struct table *table) {
    return table->rows.count > 0 ? table->rows.items[table->selected] : NULL;
}

void table_move(struct table *table, long rows) {
    if (table->rows.count == 0)
        return;
    table->selected =
        (size_t)MAX(MIN((long)table->selected + rows, (long)table->rows.count - 1), 0);
    json_decref(table->chosen_id);
    table->chosen_id = json_incref(id_of(table, table->selected));
}

static bool is_shown(const struct column *column) {
    return COLS >= column->columns_min;
}

void table_sort_next(struct table *table) {
    const struct column *columns = table->kind->columns;
    do
        table->sorted_by = columns[table->sorted_by + 1].title ? table->sorted_by + 1 : 0;
    while (!is_shown(&columns[table->sorted_by]));
    table->is_reversed = false;
}

static int shared_width(const struct column *columns) {
    int left = COLS, sharing = 0;
    for (const struct column *column = columns; column->title != NULL; column++) {
        left -= is_shown(column) ? column->width + 1 : 0;
        sharing += is_shown(column) && column->width == 0;
    }
    return MAX(left / MAX(sharing, 1), 8);
}

/* `row` NULL is the heading. */
static void draw_row(const struct table *table, const json_t *row, struct pen pen) {
    const struct column *columns = table->kind->columns;
    pen_print(&pen, "%s", pen.tone == TONE_SELECTED ? ">" : " ");
    for (const struct column *column = columns; column->title != NULL; column++) {
        if (!is_shown(column))
            continue;
        int end = pen.x + (column->width ? column->width : shared_width(columns));
        const char *text = json_get_text(row, column->member);
        const char *arrow = table->is_reversed ? screen_symbol("▴", "^") : screen_symbol("▾", "v");
        pen.end = MIN(end, COLS);
        if (row == NULL)
            pen_print(&pen, "%s%s", column->title,
                      column == &columns[table->sorted_by] ? arrow : "");
        else if (column->print != NULL)
            column->print(&pen, row, column->member);
        else if (text != NULL)
            pen_print(&pen, "%s", text);
        pen.end = MIN(end + 1, COLS);
        pen_fill(&pen, " ");
    }
    pen.end = COLS;
    pen_fill(&pen, " ");
}

/* On the table's last line, if it shows less than there is. */
static bool needs_remark(const struct table *table, int lines) {
    return table->filter[0] != '\0' || table->rows.count == 0 || table->rows.count > (size_t)lines;
}

static void draw_remark(const struct table *table, int y) {
    struct pen pen = pen_at(y, TONE_FAINT);
    size_t last = MIN(table->first_shown + (size_t)table->lines, table->rows.count);
    if (table->total == 0)
        pen_print(&pen, " %s", table->kind->when_empty);
    else
        pen_print(&pen, " %zu-%zu of %s %s", MIN(table->first_shown + 1, last), last,
                  format_count(table->rows.count).text, table->kind->list);
    if (table->filter[0] != '\0')
        pen_print_as(&pen, TONE_WARN, " with \"%s\" (Esc shows all)", table->filter);
}

void table_draw(struct table *table, int y, int end, bool has_focus) {
    if (end - y < 2)
        return;
    draw_row(table, NULL, pen_at(y++, has_focus ? TONE_FOCUSED_HEADING : TONE_HEADING));
    bool has_remark = needs_remark(table, end - y) && (end - y > 1 || table->rows.count == 0);
    size_t lines = (size_t)(table->lines = end - y - has_remark);
    table->first_shown = MIN(table->first_shown, MAX(table->rows.count, lines) - lines);
    table->first_shown = MIN(table->first_shown, table->selected);
    if (lines > 0 && table->selected >= table->first_shown + lines)
        table->first_shown = table->selected + 1 - lines;
    for (size_t i = table->first_shown; i < MIN(table->first_shown + lines, table->rows.count); i++)
        draw_row(table, table->rows.items[i],
                 pen_at(y++, has_focus && i == table->selected ? TONE_SELECTED : TONE_PLAIN));
    if (has_remark)
        draw_remark(table, y);
}

void table_free(struct table *table) {
    array_free(&table->rows);
    json_decref(table->chosen_id);
}
