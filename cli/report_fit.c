#include "cli/report_fit.h"

#include <inttypes.h>

#include "cli/terminal.h"
#include "formats/gguf/gguf.h"
#include "pipeline/open/model_name.h"

static const char *type_name(const struct pt_fit_choice *choice)
{
    return choice->recipe ? choice->recipe->name : "auto";
}

static void add_option(struct pt_text *command, const char *before, const char *value)
{
    if (value)
        pt_add_shell_word(command, before, value);
}

/* It repeats the options that chose the pack and its rules. */
static void make_command(struct pt_fit_report *report, const struct pt_outcome *outcome)
{
    const struct pt_options *options = outcome->options;
    const struct pt_recipe *recipe = report->advised->recipe;
    struct pt_arena *arena = &report->fit.arena;
    struct pt_text *command = &report->command;
    const char *name = pt_name_model(&outcome->pack, options->operands[0], arena);
    if (!name)
        return;
    command->findings = arena->findings;
    add_option(command, *options->operands[0] == '-' ? "packtool export ./" : "packtool export ",
               options->operands[0]);
    add_option(command, " --select=", options->select);
    add_option(command, " --state-dict=", options->state_dict);
    for (const char *const *file = options->family_files; *file; file++)
        add_option(command, " --family=", *file);
    pt_text_add(command, options->no_family_rules ? " --no-family-rules" : "");
    for (enum pt_code code = 0; code < PT_CODE_COUNT; code++)
        add_option(command, " --allow ", options->policy.allowed[code] ? pt_code_info(code)->name : NULL);
    add_option(command, " --type ", recipe ? recipe->name : NULL);
    int stem = (int)(strlen(name) - (pt_ends_with(name, ".gguf") ? strlen(".gguf") : 0));
    add_option(
        command, *name == '-' ? " -o ./" : " -o ",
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
    pt_text_free(&report->command);
}

void pt_describe_fit(const struct pt_fit *fit, struct pt_text *text)
{
    const struct pt_fit_choice *own = fit->choices;
    const struct pt_fit_choice *best = pt_best_choice(fit);
    struct pt_number_text memory = pt_short_bytes(fit->request.memory);
    if (!pt_fit_is_known(fit)) {
        pt_text_format(text, "the headers agree, but whether it fits in %s is not known", memory.text);
        return;
    }
    pt_text_format(text, "it %s in %s", own->fits ? "fits" : "does not fit", memory.text);
    if (!fit->obstacle)
        pt_text_format(text, " with %s token%s of context", pt_grouped(fit->context).text,
                       pt_plural(fit->context));
    if (best && best != own)
        pt_text_format(text, ", but %s would", type_name(best));
}

static void print_obstacle(const struct pt_fit *fit, struct pt_text *text)
{
    uint64_t weights = fit->choices->needs.weights;
    if (weights)
        pt_text_add(text, pt_short_bytes(weights).text);
    pt_print_labelled("weights", text);
    pt_text_format(text, "%s%s.%s%s",
                   weights || !fit->is_refused ? "" : "an export to GGUF would be refused: ", fit->obstacle,
                   fit->advice ? " " : "", fit->advice ? fit->advice : "");
    pt_print_labelled("not counted", text);
}

static void print_needs(const struct pt_fit *fit, struct pt_text *text)
{
    const struct pt_fit_choice *own = fit->choices;
    pt_text_format(text, "%s %s, mostly %s%s", pt_short_bytes(own->needs.weights).text,
                   fit->needs_export ? "as exported to GGUF" : "as they are",
                   pt_type_info(fit->main_type)->name,
                   fit->has_tower ? "; the vision tower is not counted" : "");
    pt_print_labelled("weights", text);
    pt_text_add(text, pt_short_bytes(own->needs.cache).text);
    if (!fit->request.context)
        pt_text_add(text, " for the default context; --context sets another");
    if (fit->own_context && fit->context > fit->own_context)
        pt_text_format(text, "; the model is made for at most %s tokens", pt_grouped(fit->own_context).text);
    pt_print_labelled("cache", text);
    pt_text_format(text, "%s, as an estimate", pt_short_bytes(own->needs.working).text);
    pt_print_labelled("working", text);
    pt_text_format(text, "%s in llama.cpp, for one sequence", pt_short_bytes(own->needs.total).text);
    pt_print_labelled("total", text);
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

static uint64_t advised_context(const struct pt_fit *fit, const struct pt_fit_choice *advised)
{
    return advised->fits ? fit->context
                         : PT_MIN(advised->longest_context, fit->own_context ? fit->own_context : UINT64_MAX);
}

static void print_advice(const struct pt_fit_report *report, struct pt_text *text)
{
    const struct pt_fit_choice *advised = report->advised;
    uint64_t context = advised ? advised_context(&report->fit, advised) : 0;
    if (!advised) {
        pt_text_add(text, "None of these fits with a context that is of use.");
    } else if (!advised->fits) {
        pt_text_format(text, "None fits with that context. It fits with %s token%s, %s%s.",
                       pt_grouped(context).text, pt_plural(context), advised->recipe ? "as " : "as it is",
                       advised->recipe ? advised->recipe->name : "");
    } else if (advised->recipe) {
        pt_text_format(text, "The best that fits is %s.", advised->recipe->name);
    } else {
        pt_text_format(text, "It needs no %s.", report->fit.needs_export ? "--type" : "export");
    }
    if (advised && advised->requantises)
        pt_text_add(text, " The weights are already quantised, and lose more when that is done again; start "
                          "from the original model if you can.");
    if (advised)
        pt_text_format(text, " Give llama.cpp -c %" PRIu64 ".", context);
    if (report->command.size)
        pt_text_format(text, " Run `%s`.", report->command.data);
    pt_print_wrapped(stdout, pt_text_string(text), 0, 0);
}

void pt_print_fit(const struct pt_fit_report *report)
{
    const struct pt_fit *fit = &report->fit;
    struct pt_text text = {.findings = fit->arena.findings};
    if (fit->obstacle) {
        print_obstacle(fit, &text);
    } else {
        print_needs(fit, &text);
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
    pt_json_put_string(json, "command", report->command.data);
    pt_json_close_object(json);
}
