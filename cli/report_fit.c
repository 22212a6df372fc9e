#include "cli/report_fit.h"

#include "cli/terminal.h"
#include "formats/gguf/gguf.h"
#include "pipeline/open/model_name.h"

enum { COLUMNS = 80 };

static const char *type_name(const struct pt_fit_choice *choice)
{
    return choice->recipe ? choice->recipe->name : "auto";
}

/* A value that is NULL gives no piece. */
static void add_piece(struct pt_fit_report *report, const char *before, const char *value)
{
    if (!value)
        return;
    struct pt_text text = {.findings = report->fit.arena.findings};
    pt_add_shell_word(&text, before, value);
    const char *piece = pt_arena_format(&report->fit.arena, "%s", pt_text_string(&text));
    if (piece)
        report->command.pieces[report->command.count++] = piece;
    pt_text_free(&text);
}

/* It repeats the options that chose the pack and its rules. */
static void make_command(struct pt_fit_report *report, const struct pt_outcome *outcome)
{
    const struct pt_options *options = outcome->options;
    const struct pt_recipe *recipe = report->advised->recipe;
    struct pt_arena *arena = &report->fit.arena;
    add_piece(report, *options->operands[0] == '-' ? "packtool export ./" : "packtool export ",
              options->operands[0]);
    add_piece(report, "--select=", options->select);
    add_piece(report, "--state-dict=", options->state_dict);
    for (const char *const *file = options->family_files; *file; file++)
        add_piece(report, "--family=", *file);
    for (enum pt_code code = 0; code < PT_CODE_COUNT; code++)
        add_piece(report, "--allow ", options->policy.allowed[code] ? pt_code_info(code)->name : NULL);
    add_piece(report, "--type ", recipe ? recipe->name : NULL);
    const char *name = pt_name_model(&outcome->pack, options->operands[0], arena);
    if (!name)
        return;
    int stem = (int)(strlen(name) - (pt_ends_with(name, ".gguf") ? strlen(".gguf") : 0));
    add_piece(
        report, *name == '-' ? "-o ./" : "-o ",
        pt_arena_format(arena, "%.*s%s%s.gguf", stem, name, recipe ? "-" : "", recipe ? recipe->name : ""));
}

void pt_make_fit_report(struct pt_fit_report *report, const struct pt_outcome *outcome)
{
    const struct pt_options *options = outcome->options;
    struct pt_fit *fit = &report->fit;
    struct pt_fit_request request = {&pt_gguf_writer, options->fit, options->context.value, options->cpu};
    if (!pt_find_fit(fit, &outcome->pack, outcome->run, request))
        return;
    report->advised = pt_best_choice(fit) ? pt_best_choice(fit) : pt_roomiest_choice(fit);
    if (report->advised && (report->advised->recipe || fit->needs_export))
        make_command(report, outcome);
    report->is_complete = pt_findings_ok(outcome->findings);
}

void pt_fit_report_free(struct pt_fit_report *report)
{
    pt_fit_free(&report->fit);
}

/* Prints the text, wrapped even where the output is no terminal, and clears it. */
static void print_paragraph(struct pt_text *text)
{
    struct pt_text escaped = {.findings = text->findings};
    pt_add_escaped(&escaped, pt_text_string(text));
    size_t at = 0;
    for (const char *word = pt_text_string(&escaped); *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        bool starts_line = at == 0 || at + 1 + length > COLUMNS;
        printf("%s%.*s", at == 0 ? "" : starts_line ? "\n" : " ", (int)length, word);
        at = starts_line ? length : at + 1 + length;
        word += length;
    }
    if (at)
        printf("\n");
    pt_text_free(&escaped);
    pt_text_clear(text);
}

static void print_command(const struct pt_fit_report *report)
{
    size_t at = 0;
    for (size_t i = 0; i < report->command.count; i++) {
        const char *piece = report->command.pieces[i];
        if (i > 0 && at + 1 + strlen(piece) + strlen(" \\") > COLUMNS) {
            printf(" \\\n    ");
            at = 4;
        } else {
            at += (size_t)printf(i ? " " : "  ");
        }
        at += pt_print_escaped(stdout, piece, 0);
        if (i + 1 == report->command.count)
            printf("\n");
    }
}

static void print_obstacle(const struct pt_fit *fit, struct pt_text *text)
{
    struct pt_number_text memory = pt_short_bytes(fit->request.memory);
    uint64_t weights = fit->choices->needs.weights;
    if (pt_fit_is_known(fit))
        pt_text_format(text, "It does not fit in %s: its weights alone take %s. The rest is not counted: %s.",
                       memory.text, pt_short_bytes(weights).text, fit->obstacle);
    else
        pt_text_format(text, "Whether it fits in %s is not known: %s%s.", memory.text,
                       weights ? "" : "an export to GGUF would be refused: ", fit->obstacle);
    if (weights && !pt_fit_is_known(fit))
        pt_text_format(text, " Its weights alone take %s.", pt_short_bytes(weights).text);
    print_paragraph(text);
    pt_text_add(text, fit->advice ? fit->advice : "");
    print_paragraph(text);
}

static void print_answer(const struct pt_fit *fit, struct pt_text *text)
{
    const struct pt_fit_choice *own = fit->choices;
    const struct pt_fit_choice *best = pt_best_choice(fit);
    pt_text_format(text, "It %s in %s with %s token%s of context", own->fits ? "fits" : "does not fit",
                   pt_short_bytes(fit->request.memory).text, pt_grouped(fit->context).text,
                   pt_plural(fit->context));
    if (best && best != own)
        pt_text_format(text, ", but %s would", type_name(best));
    pt_text_add(text, ".");
    print_paragraph(text);
    printf("  weights  %9s  %s, mostly %s\n", pt_short_bytes(own->needs.weights).text,
           fit->needs_export ? "as exported to GGUF" : "as they are", pt_type_info(fit->main_type)->name);
    printf("  cache    %9s\n", pt_short_bytes(own->needs.cache).text);
    printf("  working  %9s  an estimate\n", pt_short_bytes(own->needs.working).text);
    printf("  total    %9s  in llama.cpp, for one sequence\n", pt_short_bytes(own->needs.total).text);
}

static void print_caveats(const struct pt_fit *fit, struct pt_text *text)
{
    if (!fit->request.context)
        pt_text_add(text, "That context is the default; --context sets another.");
    print_paragraph(text);
    if (fit->own_context && fit->context > fit->own_context)
        pt_text_format(text, "The model is made for at most %s tokens.", pt_grouped(fit->own_context).text);
    print_paragraph(text);
    if (fit->has_tower)
        pt_text_add(text, "The vision tower is not counted.");
    print_paragraph(text);
}

static void print_choices(const struct pt_fit *fit)
{
    printf("\n  %-6s  %9s  %-19s  %s\n", "--type", "total", "fits", "longest context");
    for (const struct pt_fit_choice *choice = fit->choices; choice < fit->choices + fit->choice_count;
         choice++) {
        uint64_t total = choice->needs.total;
        char verdict[64] = "yes";
        if (!choice->fits)
            snprintf(verdict, sizeof verdict, "no, %s over",
                     pt_short_bytes(total - fit->request.memory).text);
        printf("  %-6s  %9s  %-19s  %15s\n", type_name(choice), pt_short_bytes(total).text, verdict,
               choice->longest_context ? pt_grouped(choice->longest_context).text : "none");
    }
    printf("\n");
}

static void print_advice(const struct pt_fit_report *report, struct pt_text *text)
{
    const struct pt_fit_choice *advised = report->advised;
    if (!advised) {
        pt_text_add(text, "None of these fits, with any context.");
    } else if (!advised->fits) {
        pt_text_format(text, "None fits with that context. The longest that fits is %s token%s, %s%s.",
                       pt_grouped(advised->longest_context).text, pt_plural(advised->longest_context),
                       advised->recipe ? "with " : "as it is", advised->recipe ? advised->recipe->name : "");
    } else if (advised->recipe) {
        pt_text_format(text, "The best that fits is %s.", advised->recipe->name);
    } else {
        pt_text_format(text, "It needs no %s.", report->fit.needs_export ? "--type" : "export");
    }
    if (advised && advised->requantises)
        pt_text_add(text, " The weights are already quantised, and lose more when that is done again; start "
                          "from the original model if you can.");
    print_paragraph(text);
    print_command(report);
}

void pt_print_fit(const struct pt_fit_report *report)
{
    if (!report->is_complete)
        return;
    const struct pt_fit *fit = &report->fit;
    struct pt_text text = {.findings = fit->arena.findings};
    printf("\n");
    if (fit->obstacle) {
        print_obstacle(fit, &text);
    } else {
        print_answer(fit, &text);
        print_caveats(fit, &text);
        print_choices(fit);
        print_advice(report, &text);
    }
    pt_text_free(&text);
}

static void write_needs(const struct pt_fit_choice *choice, bool is_counted, struct pt_json_writer *json)
{
    pt_json_put_count_if(json, "weights_bytes", choice->needs.weights, choice->needs.weights > 0);
    pt_json_put_count_if(json, "cache_bytes", choice->needs.cache, is_counted);
    pt_json_put_count_if(json, "working_bytes", choice->needs.working, is_counted);
    pt_json_put_count_if(json, "total_bytes", choice->needs.total, is_counted);
    pt_json_put_count_if(json, "longest_context", choice->longest_context, choice->longest_context > 0);
}

static void write_command(const struct pt_fit_report *report, struct pt_json_writer *json)
{
    struct pt_text text = {.findings = report->fit.arena.findings};
    for (size_t i = 0; i < report->command.count; i++)
        pt_text_format(&text, "%s%s", i ? " " : "", report->command.pieces[i]);
    pt_json_put_string(json, "command", text.data);
    pt_text_free(&text);
}

void pt_write_fit(const struct pt_fit_report *report, struct pt_json_writer *json)
{
    if (!report->is_complete)
        return;
    const struct pt_fit *fit = &report->fit;
    const struct pt_fit_choice *best = pt_best_choice(fit);
    pt_json_open_object(json, "fit");
    pt_json_put_literal(json, "fits", !pt_fit_is_known(fit) ? "null" : fit->choices->fits ? "true" : "false");
    pt_json_put_string(json, "reason", fit->obstacle);
    pt_json_put_count(json, "memory_bytes", fit->request.memory);
    pt_json_put_count(json, "context", fit->context);
    pt_json_put_bool(json, "context_is_default", !fit->request.context);
    pt_json_put_count_if(json, "model_context", fit->own_context, fit->own_context > 0);
    pt_json_put_bool(json, "needs_export", fit->needs_export);
    write_needs(fit->choices, !fit->obstacle, json);
    pt_json_open_array(json, "types");
    for (const struct pt_fit_choice *choice = fit->choices; choice < fit->choices + fit->choice_count;
         choice++) {
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "type", type_name(choice));
        pt_json_put_bool(json, "fits", choice->fits);
        write_needs(choice, true, json);
        pt_json_put_bool(json, "requantises", choice->requantises);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
    pt_json_put_string(json, "best", best ? type_name(best) : NULL);
    write_command(report, json);
    pt_json_close_object(json);
}
