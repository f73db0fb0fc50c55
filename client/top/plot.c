/* A curve in characters: Braille's, of 2 by 4 dots, where the locale has them. */
#include "client/top/course.h"

#include <math.h>
#include <sys/param.h>

enum { LABEL_COLUMNS = 10, CELL_DOTS_X = 2, CELL_DOTS_Y = 4 };

struct canvas {
    int columns, lines;
    uint8_t *cells;
    struct point low, high;
};

static void set_dot(struct canvas *canvas, int x, int y) {
    static const uint8_t bits[CELL_DOTS_Y][CELL_DOTS_X] = {{1, 8}, {2, 16}, {4, 32}, {64, 128}};
    canvas->cells[y / CELL_DOTS_Y * canvas->columns + x / CELL_DOTS_X] |=
        bits[y % CELL_DOTS_Y][x % CELL_DOTS_X];
}

static double share_of(double value, double low, double high) {
    double share = (value - low) / (high - low);
    return isfinite(share) ? share : 0.5;
}

static struct point in_dots(const struct canvas *canvas, struct point point) {
    return (struct point){
        share_of(point.x, canvas->low.x, canvas->high.x) * (canvas->columns * CELL_DOTS_X - 1),
        (1 - share_of(point.y, canvas->low.y, canvas->high.y)) * (canvas->lines * CELL_DOTS_Y - 1)};
}

static void join_dots(struct canvas *canvas, struct point from, struct point to) {
    int steps = (int)fmax(fabs(to.x - from.x), fabs(to.y - from.y)) + 1;
    for (int step = 0; step <= steps; step++)
        set_dot(canvas, (int)lround(from.x + (to.x - from.x) * step / steps),
                (int)lround(from.y + (to.y - from.y) * step / steps));
}

static void draw_line(const struct canvas *canvas, int line, int y) {
    struct pen pen = pen_at(y, TONE_FAINT);
    if (line == 0 || line == canvas->lines - 1)
        pen_print(&pen, "%*.4g", LABEL_COLUMNS - 1, line == 0 ? canvas->high.y : canvas->low.y);
    pen.x = LABEL_COLUMNS;
    pen_print(&pen, "%s", screen_symbol("│", "|"));
    for (int column = 0; column < canvas->columns; column++, pen.x = LABEL_COLUMNS + 1 + column) {
        uint8_t dots = canvas->cells[line * canvas->columns + column];
        char braille[] = {'\xe2', (char)(0xa0 | dots >> 6), (char)(0x80 | (dots & 63)), 0};
        if (dots != 0)
            pen_print_as(&pen, TONE_GOOD, "%s", screen_symbol(braille, "*"));
    }
}

static void draw_axis(const struct curve *curve, const struct canvas *canvas, int y) {
    char last[48];
    struct pen pen = pen_at(y, TONE_FAINT);
    int size = snprintf(last, sizeof(last), " %s %.0f", curve->is_by_trial ? "trial" : "round",
                        canvas->high.x);
    pen.x = LABEL_COLUMNS;
    pen.end = COLS - 1 - size;
    pen_print(&pen, "%s %.0f ", screen_symbol("└", "+"), canvas->low.x);
    pen_fill(&pen, screen_symbol("─", "-"));
    pen.end = COLS;
    pen_print(&pen, "%s", last);
}

void curve_draw(const struct curve *curve, int y, int end) {
    const struct point *points = curve->points.items;
    struct canvas canvas = {COLS - LABEL_COLUMNS - 2, end - y - 1, NULL, points[0],
                            points[curve->points.count - 1]};
    if (canvas.lines < 2 || canvas.columns < 20)
        return;
    canvas.high.y = canvas.low.y;
    array_each (point, &curve->points) {
        canvas.low.y = fmin(canvas.low.y, point->y);
        canvas.high.y = fmax(canvas.high.y, point->y);
    }
    canvas.cells = xcalloc((size_t)canvas.columns, (size_t)canvas.lines);
    for (size_t i = 0; i < curve->points.count; i++)
        join_dots(&canvas, in_dots(&canvas, points[i > 0 ? i - 1 : 0]),
                  in_dots(&canvas, points[i]));
    for (int line = 0; line < canvas.lines; line++)
        draw_line(&canvas, line, y + line);
    draw_axis(curve, &canvas, end - 1);
    free(canvas.cells);
}
