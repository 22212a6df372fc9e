#include <inttypes.h>
#include <math.h>

#include "cli/report.h"
#include "cli/terminal.h"

enum { MOST_WORST = 8, MOST_OF_A_KIND = 4, MOST_SETTINGS = 12, MOST_CHARTS = 3 };
enum {
    NAME_WIDTH = 46,
    KEY_WIDTH = 28,
    VALUE_WIDTH = 24,
    CHART_WIDTH = 64,
    CHART_HEIGHT = 5,
    AXIS_WIDTH = 11
};

static const char *const kinds[PT_LIKENESS_COUNT] = {
    [PT_SHAPES_DIFFER] = "of another shape",
    [PT_ONLY_IN_A] = "only in A",
    [PT_ONLY_IN_B] = "only in B",
    [PT_VALUES_DIFFER] = "different",
    [PT_NOT_COMPARED] = "not compared",
    [PT_VALUES_EQUAL] = "equal in value",
    [PT_IDENTICAL] = "identical",
};

static void print_counts(const struct pt_diff *diff)
{
    struct pt_text text = {.findings = diff->arena.findings};
    for (size_t kind = PT_LIKENESS_COUNT; kind-- > 0;) {
        if (diff->counts[kind])
            pt_text_format(&text, "%s%s %s", text.size ? ", " : "", pt_grouped(diff->counts[kind]).text,
                           kinds[kind]);
    }
    for (size_t i = 0; i < diff->pairs.count; i++) {
        const struct pt_pair *pair = &diff->pairs.items[i];
        if (pair->is_tied)
            pt_text_format(&text, "; %s stores no head, so its tied embedding stands in",
                           pt_equal(pair->weights[0]->name, pair->name) ? "B" : "A");
    }
    pt_print_labelled("tensors", &text);
    pt_text_free(&text);
}

static void print_rest(uint64_t count, uint64_t shown)
{
    if (count > shown)
        printf("  and %s more; --json lists all\n", pt_grouped(count - shown).text);
}

static void print_figure(double figure)
{
    if (isnan(figure))
        printf(" %9s", "-");
    else
        printf(" %9.3g", figure);
}

static void print_importance(const struct pt_diff *diff)
{
    pt_print_heading("Importance");
    printf("  %9s weighed by ", pt_grouped(diff->overall.tensors).text);
    pt_print_escaped(stdout, diff->imatrix->name, 0);
    printf("\n");
    if (diff->overall.tensors)
        printf("  %9s overall RMS: %.3g weighted, %.3g plain\n", "", diff->overall.weighted_rms,
               diff->overall.relative_rms);
    uint64_t count = 0;
    for (size_t i = 0; i < diff->pairs.count; i++)
        count += pt_pair_lacks_entry(&diff->pairs.items[i]);
    if (count)
        printf("  %9s without an entry, ranked by plain error and not in the overall RMS:\n",
               pt_grouped(count).text);
    for (size_t i = 0, shown = 0; i < diff->pairs.count && shown < MOST_OF_A_KIND; i++) {
        if (!pt_pair_lacks_entry(&diff->pairs.items[i]))
            continue;
        printf("  %9s ", "");
        pt_print_escaped(stdout, diff->pairs.items[i].name, 0);
        printf("\n");
        shown++;
    }
    print_rest(count, MOST_OF_A_KIND);
}

static void print_worst(const struct pt_pair *pairs, uint64_t count, bool is_weighted)
{
    int name_width = is_weighted ? NAME_WIDTH - 10 : NAME_WIDTH;
    printf("\n%s%-*s%s %9s %9s %11s%s\n", pt_style(stdout, PT_STYLE_BOLD), name_width + 2, "Worst first",
           is_weighted ? "  weighted" : "", "rel. RMS", "largest", "cosine",
           pt_style(stdout, PT_STYLE_PLAIN));
    for (size_t i = 0; i < PT_MIN(count, MOST_WORST); i++) {
        printf("  ");
        pt_print_cell(stdout, pairs[i].name, (size_t)name_width, true);
        if (is_weighted)
            print_figure(pairs[i].entry ? pairs[i].weighted_rms : NAN);
        print_figure(pairs[i].relative_rms);
        print_figure(pairs[i].largest_error);
        if (isnan(pairs[i].cosine))
            printf(" %11s\n", "-");
        else
            printf(" %11.7f\n", pairs[i].cosine);
    }
    print_rest(count, MOST_WORST);
}

static void print_unmeasured(const struct pt_pair *pairs, uint64_t count)
{
    static const char *const headings[PT_LIKENESS_COUNT] = {[PT_SHAPES_DIFFER] = "Of another shape",
                                                            [PT_ONLY_IN_A] = "Only in A",
                                                            [PT_ONLY_IN_B] = "Only in B",
                                                            [PT_NOT_COMPARED] = "Not compared"};
    pt_print_heading(headings[pairs->likeness]);
    for (const struct pt_pair *pair = pairs; pair < pairs + PT_MIN(count, MOST_OF_A_KIND); pair++) {
        printf("  ");
        pt_print_cell(stdout, pair->name, NAME_WIDTH, true);
        for (size_t side = 0; side < 2; side++) {
            const struct pt_weight *weight = pair->weights[side];
            if (!weight)
                continue;
            printf(side && pair->weights[0] ? " and " : " ");
            if (pair->likeness == PT_NOT_COMPARED)
                pt_print_escaped(stdout, pt_tensor_type_name(weight->parts[0].source), 0);
            else
                printf("%s", pt_shape_text(weight->shape).text);
        }
        printf("\n");
    }
    print_rest(count, MOST_OF_A_KIND);
}

/* Infinite if any of the layers has a tensor with no figure. */
static double worst_of(const struct pt_layer *layers, size_t count)
{
    double worst = 0;
    for (size_t i = 0; i < count; i++)
        worst = isnan(layers[i].worst->weighted_rms) ? INFINITY : fmax(worst, layers[i].worst->weighted_rms);
    return worst;
}

struct chart {
    const struct pt_layer *layers;
    size_t per_column, columns, column_width;
    double heights[CHART_WIDTH], top;
    bool has_unmeasured;
};

static void print_chart_row(const struct chart *chart, int row)
{
    if (row == CHART_HEIGHT - 1 && chart->top > 0)
        printf("%*.3g |", AXIS_WIDTH - 2, chart->top);
    else
        printf("%*s", AXIS_WIDTH, row == 0 ? "0 |" : "|");
    size_t gap = 0;
    for (size_t column = 0; column < chart->columns; column++, gap += chart->column_width - 1) {
        double height = chart->heights[column];
        /* The least difference still shows, so that a blank column means none. */
        double share = height > 0 ? fmax(height / chart->top * CHART_HEIGHT, 0.125) - row : 0;
        const char *cell = isinf(height) ? "!" : pt_column_cell(share);
        if (*cell)
            printf("%*s%s", (int)gap, "", cell);
        gap = *cell ? 0 : gap + 1;
    }
    printf("\n");
}

static void print_chart_axis(const struct chart *chart)
{
    size_t used = 0;
    size_t step = chart->columns <= 8 ? 1 : 8 / chart->column_width;
    for (size_t column = 0; column < chart->columns; column += step) {
        size_t at = AXIS_WIDTH + column * chart->column_width;
        char label[24];
        size_t length = (size_t)snprintf(label, sizeof label, "%" PRIu64,
                                         chart->layers[column * chart->per_column].number);
        if (at > used && at + length <= 80)
            used += (size_t)printf("%*s%s", (int)(at - used), "", label);
    }
    printf("\n");
}

/* A column for each layer, or for each few where they would not fit. False if there is nothing to show. */
static bool print_chart(const struct pt_layer *layers, size_t count, const char *figure)
{
    struct chart chart = {.layers = layers, .per_column = pt_divide_up(count, CHART_WIDTH)};
    chart.columns = pt_divide_up(count, chart.per_column);
    chart.column_width = chart.columns <= CHART_WIDTH / 4 ? 4 : chart.columns <= CHART_WIDTH / 2 ? 2 : 1;
    for (size_t column = 0; column < chart.columns; column++) {
        size_t first = column * chart.per_column;
        double height = chart.heights[column] =
            worst_of(layers + first, PT_MIN(chart.per_column, count - first));
        chart.has_unmeasured |= isinf(height) != 0;
        chart.top = isinf(height) ? chart.top : fmax(chart.top, height);
    }
    if (count < 2 || (chart.top == 0 && !chart.has_unmeasured))
        return false;
    printf("\n%sWorst %s RMS in each of ", pt_style(stdout, PT_STYLE_BOLD), figure);
    pt_print_cell(stdout, layers->stack, PT_MIN(strlen(layers->stack), (size_t)NAME_WIDTH), true);
    printf(".*%s\n", pt_style(stdout, PT_STYLE_PLAIN));
    for (int row = CHART_HEIGHT; row-- > 0;)
        print_chart_row(&chart, row);
    print_chart_axis(&chart);
    if (chart.per_column > 1)
        printf("%*s%zu layers to a column\n", AXIS_WIDTH, "", chart.per_column);
    if (chart.has_unmeasured)
        printf("%*s! marks a difference that has no size\n", AXIS_WIDTH, "");
    return true;
}

static void print_charts(const struct pt_diff *diff)
{
    const struct pt_layer *layers = diff->layers.items;
    for (size_t first = 0, end = 0, charts = 0; first < diff->layers.count && charts < MOST_CHARTS;
         first = end) {
        while (end < diff->layers.count && pt_equal(layers[end].stack, layers[first].stack))
            end++;
        charts += print_chart(layers + first, end - first, diff->imatrix ? "weighted" : "relative");
    }
}

static void print_settings(const struct pt_diff *diff)
{
    printf("\n%s%-*s %-*s B%s\n", pt_style(stdout, PT_STYLE_BOLD), KEY_WIDTH + 2, "Config", VALUE_WIDTH, "A",
           pt_style(stdout, PT_STYLE_PLAIN));
    for (size_t i = 0; i < PT_MIN(diff->settings.count, (size_t)MOST_SETTINGS); i++) {
        printf("  ");
        pt_print_cell(stdout, diff->settings.items[i].key, KEY_WIDTH, true);
        for (size_t side = 0; side < 2; side++) {
            const cJSON *value = diff->settings.items[i].values[side];
            struct pt_json_writer json = {.text.findings = diff->arena.findings};
            pt_write_setting(&json, NULL, value);
            const char *text = value ? pt_text_string(&json.text) : "-";
            printf(" ");
            pt_print_cell(stdout, text, side ? PT_MIN(strlen(text), (size_t)VALUE_WIDTH) : VALUE_WIDTH,
                          false);
            pt_text_free(&json.text);
        }
        printf("\n");
    }
    print_rest(diff->settings.count, MOST_SETTINGS);
}

void pt_print_diff(const struct pt_diff *diff, bool charts)
{
    print_counts(diff);
    if (diff->imatrix)
        print_importance(diff);
    size_t first = 0;
    for (size_t kind = 0; kind < PT_VALUES_EQUAL; first += diff->counts[kind++]) {
        if (diff->counts[kind] && kind == PT_VALUES_DIFFER)
            print_worst(diff->pairs.items + first, diff->counts[kind], diff->imatrix != NULL);
        else if (diff->counts[kind])
            print_unmeasured(diff->pairs.items + first, diff->counts[kind]);
    }
    if (charts)
        print_charts(diff);
    if (diff->settings.count)
        print_settings(diff);
}

void pt_describe_diff(const struct pt_diff *diff, double tolerance, struct pt_text *text)
{
    uint64_t failing = 0;
    for (size_t i = 0; i < diff->pairs.count; i++)
        failing += !pt_pair_passes(&diff->pairs.items[i], tolerance);
    if (failing)
        pt_text_format(text, "%s of %s tensor%s %s", pt_grouped(failing).text,
                       pt_grouped(diff->pairs.count).text, pt_plural(diff->pairs.count),
                       failing == 1 ? "does not match" : "do not match");
    else if (diff->counts[PT_VALUES_DIFFER])
        pt_text_format(text, "every tensor is within %g; the worst is at %.3g", tolerance,
                       diff->pairs.items[0].weighted_rms);
    else
        pt_text_format(text, "every tensor is %s",
                       kinds[diff->counts[PT_VALUES_EQUAL] ? PT_VALUES_EQUAL : PT_IDENTICAL]);
    if (diff->deciding.count)
        pt_text_format(text, "%s the packs differ in %s%s", failing ? ", and" : ", but",
                       diff->deciding.items[0], diff->deciding.count > 1 ? " and more" : "");
    else if (diff->settings.count)
        pt_text_format(text, "; %s setting%s", pt_grouped(diff->settings.count).text,
                       diff->settings.count == 1 ? " differs" : "s differ");
}
