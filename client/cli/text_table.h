/* Columns of text, lined up for a terminal. A zeroed table with `columns` set is empty. */
#pragma once

#include "common/array.h"

#include <stdio.h>

struct text_table {
    /* A letter for each column: 'l' or 'r', for the side it keeps to. */
    const char *columns;
    ARRAY(char *) cells;
};

/* Adds the next cell, row by row. Its text is made inert. */
void text_table_add(struct text_table *table, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Adds cells given as one text with tabs between them. */
void text_table_add_headings(struct text_table *table, const char *headings);
/* Prints the table and frees it. */
void text_table_print(struct text_table *table, FILE *stream, const char *indent);
