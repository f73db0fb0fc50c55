/* The terminal, through ncurses. Whatever is written is shown as text, and cut to fit. */
#pragma once

#include "common/error.h"

#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>

/* Each is told apart without colour too, or is only an ornament. */
enum tone {
    TONE_PLAIN,
    TONE_STRONG,
    TONE_FAINT,
    TONE_GOOD,
    TONE_WARN,
    TONE_BAD,
    TONE_ACCENT,
    TONE_HEADING,
    TONE_FOCUSED_HEADING,
    TONE_SELECTED,
    TONE_COUNT
};

/* From now on, whatever ends the process but SIGKILL restores the terminal first. */
bool screen_open(struct error *error);
void screen_close(void);
/* Whether a signal has asked the program to end. */
bool screen_is_told_to_close(void);
/* `unicode` if the locale can show it, or else `ascii`. */
const char *screen_symbol(const char *unicode, const char *ascii);

struct pen {
    int y, x, end; /* it writes up to the column before `end` */
    enum tone tone;
};

/* A pen for the whole of a line. */
struct pen pen_at(int y, enum tone tone);
/* Each moves the pen on. */
void pen_print(struct pen *pen, const char *format, ...) __attribute__((format(printf, 2, 3)));
void pen_print_as(struct pen *pen, enum tone tone, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void pen_fill(struct pen *pen, const char *symbol);
void pen_bar(struct pen *pen, int width, double share, enum tone tone);
/* Breaks the text between words, on the lines from the pen's up to `end`. Returns the next line. */
int paragraph_draw(struct pen pen, int end, const char *text);
int paragraph_lines(int indent, const char *text);
/* The same, from the margin. */
int screen_paragraph(int y, int end, enum tone tone, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
