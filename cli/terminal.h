/* Text for people: colour, widths, units, and the escaping of names that came from a file. */
#ifndef PT_CLI_TERMINAL_H
#define PT_CLI_TERMINAL_H

#include <stdint.h>
#include <stdio.h>

#include "base/text.h"

enum { PT_MOST_NAME_WIDTH = 60 }; /* to which a column of whole names is padded */

enum pt_style {
    PT_STYLE_PLAIN,
    PT_STYLE_BOLD,
    PT_STYLE_FAINT,
    PT_STYLE_GOOD,
    PT_STYLE_WARNING,
    PT_STYLE_BAD
};

/* The escape sequence, or "" unless the stream is a terminal that wants colour. */
const char *pt_style(FILE *stream, enum pt_style style);
/* 0 if the stream is no terminal. */
unsigned pt_terminal_width(FILE *stream);
/* That of the terminal; for any other stream COLUMNS, or else 80. */
size_t pt_line_width(FILE *stream);

/* Prints `text` with control characters, direction overrides and bytes that are not UTF-8 as \xNN, and then
 * spaces up to `width`. Returns the columns used. */
size_t pt_print_escaped(FILE *stream, const char *text, size_t width);
/* The same, into `escaped`. */
void pt_add_escaped(struct pt_text *escaped, const char *text);
/* pt_print_escaped() from column `at` to the end of the line. It wraps at spaces, to column `indent`. A
 * command of packtool's in backticks stays on one line, or else goes on after a backslash, so that it can be
 * pasted. */
void pt_print_wrapped(FILE *stream, const char *text, size_t at, size_t indent);
/* A line of a text in which every space counts, behind "  | ". Its rest goes on behind "  + ". */
void pt_print_quoted_line(FILE *stream, const char *line);
/* Escaped, in exactly `width` columns. What does not fit is left out for "...", at the start or at the end.
 */
void pt_print_cell(FILE *stream, const char *text, size_t width, bool keep_end);
/* A name in a table whose other columns take `others`. A terminal that is too narrow for the `longest` gets
 * the names' ends; elsewhere they are whole. */
void pt_print_name(FILE *stream, const char *name, size_t longest, size_t others);
void pt_print_heading(const char *title);
/* Prints the text as a row of a section, unless it is empty, and clears it. */
void pt_print_labelled(const char *label, struct pt_text *text);
/* A bar of `width` columns, `share` of them filled, into `text`. */
void pt_draw_bar(struct pt_text *text, double share, unsigned width);
/* One character of an upright bar, `share` of it filled from below; "" if none is. */
const char *pt_column_cell(double share);

struct pt_number_text {
    char text[32];
};
struct pt_number_text pt_grouped(uint64_t count);     /* 1,234,567 */
struct pt_number_text pt_short_count(uint64_t count); /* 1.2 M */
struct pt_number_text pt_short_bytes(uint64_t bytes); /* 1.2 MB, in powers of 1000 */

/* Appends `name` with each dotted part that is a number replaced by a star, as in "layers.*.bias". Those
 * numbers go to `numbers`, joined by dots, if it is not NULL. */
void pt_fold_name(const char *name, struct pt_text *folded, struct pt_text *numbers);

#endif
