#include "client/top/screen.h"

#include "common/alloc.h"
#include "common/text.h"

#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <termcap.h>
#include <wchar.h>

static attr_t looks[TONE_COUNT];
static volatile sig_atomic_t is_told_to_close;

static void on_request_to_end(int number) {
    (void)number;
    is_told_to_close = true;
}

static void on_crash(int number) {
    endwin(); // NOLINT(bugprone-signal-handler): there is nothing left to lose
    raise(number);
}

static void catch_signals(void) {
    static const int requests[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    static const int crashes[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        sigaction(requests[i], &(struct sigaction){.sa_handler = on_request_to_end}, NULL);
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        sigaction(crashes[i], &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_RESETHAND},
                  NULL);
}

static void choose_looks(void) {
    static const struct {
        attr_t without_colour, with_colour;
        short colour;
    } tones[TONE_COUNT] = {
        [TONE_PLAIN] = {A_NORMAL, A_NORMAL, -1},
        [TONE_STRONG] = {A_BOLD, A_BOLD, -1},
        [TONE_FAINT] = {A_NORMAL, A_DIM, -1},
        [TONE_GOOD] = {A_NORMAL, A_NORMAL, COLOR_GREEN},
        [TONE_WARN] = {A_BOLD, A_NORMAL, COLOR_YELLOW},
        [TONE_BAD] = {A_BOLD, A_BOLD, COLOR_RED},
        [TONE_ACCENT] = {A_NORMAL, A_NORMAL, COLOR_CYAN},
        [TONE_HEADING] = {A_UNDERLINE, A_BOLD | A_UNDERLINE, COLOR_GREEN},
        [TONE_FOCUSED_HEADING] = {A_REVERSE, A_REVERSE, COLOR_GREEN},
        [TONE_SELECTED] = {A_BOLD, A_REVERSE, COLOR_CYAN},
    };
    const char *refusal = getenv("NO_COLOR");
    bool in_colour = (refusal == NULL || *refusal == '\0') && has_colors() && start_color() == OK &&
                     use_default_colors() == OK;
    for (int tone = 0; tone < TONE_COUNT; tone++) {
        if (in_colour)
            init_pair((short)(tone + 1), tones[tone].colour, -1);
        looks[tone] =
            in_colour ? tones[tone].with_colour | COLOR_PAIR(tone + 1) : tones[tone].without_colour;
    }
}

bool screen_open(struct error *error) {
    const char *kind = getenv("TERM");
    setlocale(LC_CTYPE, "");
    /* The library's own descriptions, which the empty entry names, may not have been installed. */
    setenv("TERMINFO_DIRS", ":/etc/terminfo:/lib/terminfo:/usr/share/terminfo", false);
    /* If a shell has exported these, ncurses would keep to them when the window changes. */
    unsetenv("LINES");
    unsetenv("COLUMNS");
    catch_signals();
    /* Asked first, as newterm leaks when it fails. */
    if (kind == NULL || tgetent(NULL, kind) != 1 || tigetstr("cup") == NULL ||
        newterm(NULL, stdout, stdin) == NULL)
        return fail_usage(
            error, "cannot draw on a terminal of the type \"%s\" ($TERM): use `copse status`",
            kind ? kind : "");
    choose_looks();
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(50);
    return true;
}

void screen_close(void) {
    endwin();
}

bool screen_is_told_to_close(void) {
    return is_told_to_close;
}

static bool screen_has_unicode(void) {
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

const char *screen_symbol(const char *unicode, const char *ascii) {
    return screen_has_unicode() ? unicode : ascii;
}

struct pen pen_at(int y, enum tone tone) {
    return (struct pen){y, 0, COLS, tone};
}

/* Takes a character off inert text. One without a width, which could reorder the line, is "?". */
static wchar_t take_character(struct bytes *text) {
    size_t size = MAX(utf8_character_size(*text), 1);
    wchar_t character;
    bool is_known = mbrtowc(&character, (const char *)text->data, size, &(mbstate_t){0}) == size;
    *text = (struct bytes){text->data + size, text->size - size};
    return is_known && wcwidth(character) > 0 ? character : L'?';
}

static int columns_of(struct bytes text) {
    int columns = 0;
    while (text.size > 0)
        columns += wcwidth(take_character(&text));
    return columns;
}

static void write_inert(struct pen *pen, enum tone tone, struct bytes text) {
    bool is_cut = pen->x + columns_of(text) > pen->end;
    /* A selected line is one colour throughout. */
    wattrset(stdscr, (int)looks[pen->tone >= TONE_HEADING ? pen->tone : tone]);
    while (text.size > 0 && pen->x < pen->end) {
        wchar_t character = take_character(&text);
        if (is_cut && pen->x + wcwidth(character) >= pen->end) {
            character = screen_has_unicode() ? L'…' : L'~';
            text.size = 0;
        }
        mvaddnwstr(pen->y, pen->x, &character, 1);
        pen->x += wcwidth(character);
    }
}

static void write_buffer(struct pen *pen, enum tone tone, struct buffer *raw) {
    struct buffer inert = {0};
    text_append_inert(&inert, buffer_bytes(raw));
    write_inert(pen, tone, buffer_bytes(&inert));
    buffer_free(&inert);
    buffer_free(raw);
}

void pen_print(struct pen *pen, const char *format, ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    write_buffer(pen, pen->tone, &text);
}

void pen_print_as(struct pen *pen, enum tone tone, const char *format, ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    write_buffer(pen, tone, &text);
}

void pen_fill(struct pen *pen, const char *symbol) {
    while (pen->x < pen->end)
        write_inert(pen, pen->tone, bytes_of_text(symbol));
}

void pen_bar(struct pen *pen, int width, double share, enum tone tone) {
    int filled = (int)(share * width + 0.5);
    for (int i = 0; i < width; i++)
        write_inert(pen, i < filled ? tone : TONE_FAINT,
                    bytes_of_text(i < filled ? screen_symbol("■", "#") : screen_symbol("·", ".")));
}

/* The size of the start of `text` that fits, up to a space if there is one. */
static size_t fitting_size(struct bytes text, int columns) {
    struct bytes rest = text;
    size_t to_space = 0, size = 0;
    while (rest.size > 0) {
        wchar_t character = take_character(&rest);
        if ((columns -= wcwidth(character)) < 0)
            return to_space ? to_space : size;
        size = text.size - rest.size;
        to_space = character == L' ' ? size : to_space;
    }
    return size;
}

/* With `draws` false, it only counts. */
static int lay_out(struct pen pen, int end, const char *text, bool draws) {
    struct buffer inert = {0};
    text_append_inert(&inert, bytes_of_text(text));
    for (struct bytes rest = buffer_bytes(&inert); rest.size > 0 && pen.y < end; pen.y++) {
        size_t size = pen.y + 1 < end ? fitting_size(rest, MAX(pen.end - pen.x, 2)) : rest.size;
        struct pen line = pen;
        if (draws)
            write_inert(&line, pen.tone, (struct bytes){rest.data, size});
        rest = (struct bytes){rest.data + size, rest.size - size};
    }
    buffer_free(&inert);
    return pen.y;
}

int paragraph_draw(struct pen pen, int end, const char *text) {
    return lay_out(pen, end, text, true);
}

int paragraph_lines(int indent, const char *text) {
    return lay_out((struct pen){0, indent, COLS}, LINES, text, false);
}

int screen_paragraph(int y, int end, enum tone tone, const char *format, ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    y = paragraph_draw((struct pen){y, 1, COLS, tone}, end, buffer_text(&text));
    buffer_free(&text);
    return y;
}
