#include "cli/report_adapter.h"

#include <inttypes.h>

#include "cli/terminal.h"

struct summary {
    uint64_t adapted, replaced, least_rank, most_rank;
    bool is_dora;
};

static struct summary summarise(const struct pt_adapter *adapter)
{
    struct summary summary = {0};
    for (size_t i = 0; i < adapter->changes.count; i++) {
        const struct pt_change *change = &adapter->changes.items[i];
        summary.replaced += change->saved || change->new_rows;
        summary.is_dora |= change->magnitudes != NULL;
        if (!change->rank)
            continue;
        summary.least_rank = summary.adapted++ ? PT_MIN(summary.least_rank, change->rank) : change->rank;
        summary.most_rank = PT_MAX(summary.most_rank, change->rank);
    }
    return summary;
}

void pt_print_adapter(const struct pt_adapting *adapting)
{
    if (!adapting->path)
        return;
    const struct pt_merged *merge = &adapting->merge;
    struct summary summary = summarise(&adapting->adapter);
    struct pt_text text = {.findings = adapting->arena.findings};
    pt_text_add(&text, adapting->path);
    pt_print_labelled(adapting->is_merged ? "adapter" : "base", &text);
    pt_text_add(&text,
                adapting->adapter.base_name ? adapting->adapter.base_name : "a base that it does not name");
    if (pt_base_repository(&adapting->adapter))
        pt_text_add(&text, ", which the output names as its base");
    pt_print_labelled("trained on", &text);
    if (summary.adapted)
        pt_text_format(&text, "%s weight%s, by %s of rank %" PRIu64, pt_grouped(summary.adapted).text,
                       pt_plural(summary.adapted), summary.is_dora ? "DoRA" : "LoRA", summary.least_rank);
    if (summary.most_rank > summary.least_rank)
        pt_text_format(&text, " to %" PRIu64, summary.most_rank);
    pt_print_labelled("adapts", &text);
    if (summary.replaced && adapting->is_merged)
        pt_text_format(&text, "%s weight%s", pt_grouped(summary.replaced).text, pt_plural(summary.replaced));
    if (adapting->takes_tokenizer)
        pt_text_format(&text, "%sthe tokenizer", text.size ? ", and " : "");
    pt_print_labelled("replaces", &text);
    if (merge->vocabulary != merge->old_vocabulary)
        pt_text_format(&text, "%s tokens, where the base has %s", pt_grouped(merge->vocabulary).text,
                       pt_grouped(merge->old_vocabulary).text);
    pt_print_labelled("vocabulary", &text);
    if (merge->is_untied)
        pt_text_add(&text, "no longer tied, as it now differs from the embedding");
    else if (merge->new_class)
        pt_text_format(&text, "that of %s, with %" PRIu64 " label%s", merge->new_class, merge->labels,
                       pt_plural(merge->labels));
    pt_print_labelled("head", &text);
    pt_text_free(&text);
}

void pt_write_adapter_json(const struct pt_adapting *adapting, struct pt_json_writer *json)
{
    if (!adapting->path)
        return;
    const struct pt_merged *merge = &adapting->merge;
    struct summary summary = summarise(&adapting->adapter);
    pt_json_open_object(json, "adapter");
    pt_json_put_bool(json, "merged", adapting->is_merged);
    pt_json_put_string(json, adapting->is_merged ? "path" : "base", adapting->path);
    pt_json_put_string(json, "trained_on", adapting->adapter.base_name);
    pt_json_put_string(json, "method", summary.is_dora ? "dora" : "lora");
    pt_json_put_count(json, "adapted_weights", summary.adapted);
    pt_json_put_counts(json, "ranks", (const uint64_t[]){summary.least_rank, summary.most_rank}, 2);
    if (adapting->is_merged) {
        pt_json_put_count(json, "replaced_weights", summary.replaced);
        pt_json_put_bool(json, "tokenizer", adapting->takes_tokenizer);
        pt_json_put_count_if(json, "vocab_size", merge->vocabulary, merge->vocabulary > 0);
        pt_json_put_bool(json, "untied", merge->is_untied);
        pt_json_put_string(json, "class", merge->new_class);
    }
    pt_json_close_object(json);
}
