#include "cli/terminal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/memory.h"

enum { LEAST_WIDTH = 20, USUAL_WIDTH = 80, LEAST_NAME_WIDTH = 24, LABEL_WIDTH = 11 };

#define COMMAND_START "`packtool "

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value;
}

const char *pt_style(FILE *stream, enum pt_style style)
{
    static const char *const sequences[] = {"\033[0m",    "\033[1m",    "\033[2m",
                                            "\033[1;32m", "\033[1;33m", "\033[1;31m"};
    const char *terminal = getenv("TERM");
    bool colour = !is_set("NO_COLOR") && terminal && !pt_equal(terminal, "dumb") && isatty(fileno(stream));
    return colour ? sequences[style] : "";
}

unsigned pt_terminal_width(FILE *stream)
{
    struct winsize size;
    if (!isatty(fileno(stream)))
        return 0;
    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col >= LEAST_WIDTH ? size.ws_col
                                                                                       : USUAL_WIDTH;
}

/* C0 and C1 controls; U+2028 to U+202E and U+2066 to U+2069, which reorder or break a line; and U+FFFE and
 * U+FFFF, which XML forbids. */
static bool is_unsafe(const uint8_t *character, size_t length)
{
    if (length == 1)
        return character[0] < ' ' || character[0] == 0x7F;
    if (length == 2)
        return character[0] == 0xC2 && character[1] < 0xA0;
    return length == 0 || (character[0] == 0xEF && character[1] == 0xBF && character[2] >= 0xBE) ||
           (character[0] == 0xE2 && ((character[1] == 0x80 && character[2] >= 0xA8 && character[2] <= 0xAE) ||
                                     (character[1] == 0x81 && character[2] >= 0xA6 && character[2] <= 0xA9)));
}

/* The first character's bytes, and the columns that it takes once escaped. An unsafe one is escaped a byte
 * at a time: its other bytes are then not UTF-8, and are escaped too. */
static size_t measure_character(const char *text, size_t size, size_t *columns)
{
    size_t length = pt_utf8_length((const uint8_t *)text, size);
    bool is_escaped = is_unsafe((const uint8_t *)text, length);
    *columns = is_escaped ? 4 : 1;
    return is_escaped ? 1 : length;
}

static size_t print_span(FILE *stream, const char *text, size_t size)
{
    size_t total = 0;
    for (size_t at = 0, length = 0, columns = 0; at < size; at += length, total += columns) {
        length = measure_character(text + at, size - at, &columns);
        if (columns == 1)
            fwrite(text + at, 1, length, stream);
        else
            fprintf(stream, "\\x%02X", (uint8_t)text[at]);
    }
    return total;
}

size_t pt_print_escaped(FILE *stream, const char *text, size_t width)
{
    size_t columns = print_span(stream, text, strlen(text));
    for (; columns < width; columns++)
        fputc(' ', stream);
    return columns;
}

size_t pt_line_width(FILE *stream)
{
    const char *columns = getenv("COLUMNS");
    uint64_t width = pt_terminal_width(stream);
    return width || (columns && pt_parse_count(columns, LEAST_WIDTH, UINT32_MAX, &width)) ? width
                                                                                          : USUAL_WIDTH;
}

/* The bytes up to the next space. In a command, a space between quotes does not end a word, and the backtick
 * outside them ends the command. */
static size_t measure_word(const char *text, bool *in_command)
{
    bool is_quoted = false;
    size_t size = pt_after_prefix(text, COMMAND_START) != NULL;
    *in_command |= size > 0;
    for (; text[size] && (text[size] != ' ' || is_quoted); size++) {
        if (*in_command && text[size] == '\'' && (is_quoted || size == 0 || text[size - 1] != '\\'))
            is_quoted = !is_quoted;
        *in_command &= is_quoted || text[size] != '`';
    }
    return size;
}

/* A word, or the whole of a command that starts here. */
static size_t measure_phrase(const char *text)
{
    bool in_command = false;
    size_t size = measure_word(text, &in_command);
    while (in_command && text[size])
        size += 1 + measure_word(text + size + 1, &in_command);
    return size;
}

void pt_print_wrapped(FILE *stream, const char *text, size_t at, size_t indent)
{
    size_t width = pt_line_width(stream);
    for (bool in_command = false; *text;) {
        size_t spaces = strspn(text, " ");
        const char *ending = in_command ? " \\" : "";
        size_t needed = in_command ? 0 : measure_phrase(text + spaces);
        size_t word = measure_word(text + spaces, &in_command);
        needed = needed ? needed : word + (in_command ? strlen(ending) : 0);
        if (spaces && at + spaces + needed >= width) {
            fprintf(stream, "%s\n%*s", ending, (int)indent, "");
            at = indent;
            text += spaces;
            spaces = 0;
        }
        at += print_span(stream, text, spaces + word);
        text += spaces + word;
    }
    fputc('\n', stream);
}

void pt_print_quoted_line(FILE *stream, const char *line)
{
    size_t room = pt_line_width(stream) - strlen("  | ");
    fputs("  | ", stream);
    for (size_t size = strlen(line), at = 0, used = 0; at < size;) {
        size_t columns = 0;
        size_t length = measure_character(line + at, size - at, &columns);
        if (used + columns > room) {
            fputs("\n  + ", stream);
            used = 0;
        }
        used += print_span(stream, line + at, length);
        at += length;
    }
    fputc('\n', stream);
}

void pt_add_escaped(struct pt_text *escaped, const char *text)
{
    size_t size = strlen(text);
    for (size_t at = 0, length = 0, columns = 0; at < size; at += length) {
        length = measure_character(text + at, size - at, &columns);
        if (columns == 1)
            pt_text_append(escaped, text + at, length);
        else
            pt_text_format(escaped, "\\x%02X", (uint8_t)text[at]);
    }
}

void pt_print_cell(FILE *stream, const char *text, size_t width, bool keep_end)
{
    size_t size = strlen(text);
    size_t total = 0;
    for (size_t at = 0, columns = 0; at < size; total += columns)
        at += measure_character(text + at, size - at, &columns);
    if (total <= width || width < 3) {
        pt_print_escaped(stream, text, width);
        return;
    }
    size_t cut = 0;
    for (size_t before = 0, columns = 0; !keep_end || total - before > width - 3; before += columns) {
        size_t length = measure_character(text + cut, size - cut, &columns);
        if (!keep_end && before + columns > width - 3)
            break;
        cut += length;
    }
    fputs(keep_end ? "..." : "", stream);
    size_t used = keep_end ? print_span(stream, text + cut, size - cut) : print_span(stream, text, cut);
    fprintf(stream, "%s%*s", keep_end ? "" : "...", (int)(width - 3 - used), "");
}

void pt_print_name(FILE *stream, const char *name, size_t longest, size_t others)
{
    size_t width = pt_terminal_width(stream);
    if (width && longest + others > width)
        pt_print_cell(stream, name, PT_MAX(width, others + LEAST_NAME_WIDTH) - others, true);
    else
        pt_print_escaped(stream, name, width ? longest : PT_MIN(longest, (size_t)PT_MOST_NAME_WIDTH));
}

void pt_print_heading(const char *title)
{
    printf("\n%s%s%s\n", pt_style(stdout, PT_STYLE_BOLD), title, pt_style(stdout, PT_STYLE_PLAIN));
}

void pt_print_labelled(const char *label, struct pt_text *text)
{
    if (text->size == 0)
        return;
    printf("  %-*s ", LABEL_WIDTH, label);
    pt_print_wrapped(stdout, text->data, LABEL_WIDTH + 3, LABEL_WIDTH + 3);
    pt_text_clear(text);
}

static bool locale_is_utf8(void)
{
    const char *name = getenv(is_set("LC_ALL") ? "LC_ALL" : is_set("LC_CTYPE") ? "LC_CTYPE" : "LANG");
    return name && (strcasestr(name, "utf-8") || strcasestr(name, "utf8"));
}

void pt_draw_bar(struct pt_text *text, double share, unsigned width)
{
    bool utf8 = locale_is_utf8();
    const char *full = utf8 ? "\u2588" : "#";
    const char *empty = utf8 ? "\u2591" : ".";
    for (unsigned column = 0; column < width; column++)
        pt_text_add(text, column + 0.5 < share * width ? full : empty);
}

const char *pt_column_cell(double share)
{
    static const char *const eighths[] = {"",       "\u2581", "\u2582", "\u2583", "\u2584",
                                          "\u2585", "\u2586", "\u2587", "\u2588"};
    size_t filled = share >= 1 ? 8 : share > 0 ? (size_t)(share * 8 + 0.5) : 0;
    return locale_is_utf8() || filled == 0 ? eighths[filled] : filled < 3 ? "." : filled < 6 ? ":" : "#";
}

struct pt_number_text pt_grouped(uint64_t count)
{
    char digits[21];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct pt_number_text result = {{0}};
    char *next = result.text;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return result;
}

static struct pt_number_text shorten(uint64_t count, const char *unit)
{
    const char *prefixes = "kMGTPE";
    struct pt_number_text result;
    double value = (double)count / 1000;
    for (; value >= 999.95; prefixes++)
        value /= 1000;
    if (count < 1000)
        snprintf(result.text, sizeof result.text, "%" PRIu64 "%s%s", count, *unit ? " " : "", unit);
    else
        snprintf(result.text, sizeof result.text, "%.1f %c%s", value, *prefixes, unit);
    return result;
}

struct pt_number_text pt_short_count(uint64_t count)
{
    return shorten(count, "");
}

struct pt_number_text pt_short_bytes(uint64_t bytes)
{
    return shorten(bytes, "B");
}

void pt_fold_name(const char *name, struct pt_text *folded, struct pt_text *numbers)
{
    for (const char *part = name; *part;) {
        size_t length = strcspn(part, ".");
        bool is_number = length > 0 && strspn(part, "0123456789") == length;
        pt_text_append(folded, is_number ? "*" : part, is_number ? 1 : length);
        if (is_number && numbers)
            pt_text_format(numbers, "%s%.*s", numbers->size ? "." : "", (int)length, part);
        part += length;
        if (*part)
            pt_text_append(folded, part++, 1);
    }
}
