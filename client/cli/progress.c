#include "client/cli/progress.h"

#include "common/clock.h"
#include "common/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_COLUMNS = 20, REDRAW_MS = 50, LINE_MS = 2000 };

static bool bar_is_drawn;
static uint64_t shown_ms;
static char *board;
static int board_lines_drawn;

void progress_clear(void) {
    if (bar_is_drawn)
        fputs("\r\033[K", stderr);
    for (; board_lines_drawn > 0; board_lines_drawn--)
        fputs("\033[A\033[K", stderr);
    bar_is_drawn = false;
}

static bool is_terminal(void) {
    const char *kind = getenv("TERM");
    return isatty(STDERR_FILENO) && (kind == NULL || strcmp(kind, "dumb") != 0);
}

bool progress_set_board(char *lines) {
    progress_clear();
    free(board);
    board = lines;
    return is_terminal();
}

static struct short_text amount(uint64_t value, const char *unit) {
    return strcmp(unit, "bytes") == 0 ? format_bytes(value) : format_count(value);
}

static void describe(struct buffer *out, const struct progress_view *view, bool with_bar) {
    buffer_printf(out, "%-8s", view->phase);
    if (view->total > 0 && with_bar) {
        int filled = (int)((double)view->done / (double)view->total * BAR_COLUMNS);
        buffer_printf(out, " [%.*s%*s]", filled, "####################", BAR_COLUMNS - filled, "");
    }
    if (view->total > 0) {
        bool is_bytes = strcmp(view->unit, "bytes") == 0;
        buffer_printf(out, " %s/%s%s%s", amount(view->done, view->unit).text,
                      amount(view->total, view->unit).text, is_bytes ? "" : " ",
                      is_bytes ? "" : view->unit);
    }
    if (view->total > 0 && view->seconds_left >= 0)
        buffer_printf(out, ", %s left", format_duration(view->seconds_left).text);
    if (view->detail != NULL && view->detail[0] != '\0')
        buffer_printf(out, "  %s", view->detail);
}

static void draw(struct buffer *text) {
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    struct buffer line = {0};
    text_append_inert(&line, buffer_bytes(text));
    /* A line that wrapped could not be erased. */
    int width = (size.ws_col ? size.ws_col : 80) - 1;
    for (const char *at = bar_is_drawn ? NULL : board, *end; at && (end = strchr(at, '\n'));
         at = end + 1) {
        fprintf(stderr, "%.*s\n", end - at < width ? (int)(end - at) : width, at);
        board_lines_drawn++;
    }
    fprintf(stderr, "\r%.*s\033[K", width, buffer_text(&line));
    buffer_free(&line);
    bar_is_drawn = true;
}

void progress_show(const struct progress_view *view) {
    bool as_bar = is_terminal();
    uint64_t now_ms = clock_ms();
    if (shown_ms == 0)
        shown_ms = now_ms;
    if (as_bar ? bar_is_drawn && now_ms - shown_ms < REDRAW_MS
               : view->total == 0 || now_ms - shown_ms < LINE_MS)
        return;
    shown_ms = now_ms;
    struct buffer text = {0};
    describe(&text, view, as_bar);
    if (as_bar)
        draw(&text);
    else
        print_inert(stderr, "%s", buffer_text(&text));
    buffer_free(&text);
}
