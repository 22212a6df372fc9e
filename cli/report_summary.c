/* The few rows that follow the verdict, in words that need no knowledge of the proofs. */
#include "cli/report.h"
#include "cli/terminal.h"
#include "formats/container/container.h"

enum { LISTED_FILES = 8, LISTED_TYPES = 4 };

static void describe_format(const char *format, const char *variant, struct pt_text *text)
{
    pt_text_add(text, format);
    if (variant && !pt_equal(variant, format))
        pt_text_format(text, " %s", variant);
}

void pt_print_pack(const char *label, const char *path, const struct pt_pack *pack)
{
    struct pt_text text = {.findings = pack->findings};
    pt_text_format(&text, "%s: ", path);
    describe_format(pack->format, pack->variant, &text);
    if (pack->container && pack->container->source_format) {
        pt_text_add(&text, " of ");
        describe_format(pack->container->source_format, pack->container->source_variant, &text);
    }
    if (pack->family)
        pt_text_format(&text, ", %s", pack->family);
    pt_print_labelled(label, &text);
    if (pack->on_hub)
        pt_text_format(&text, "commit %.40s%s", strchr(pack->on_hub, '@') + 1,
                       pack->findings->policy.purpose == PT_PURPOSE_LOOK ? "; fetched weights are not hashed"
                                                                         : "");
    pt_print_labelled("", &text);
    if (pack->by_name)
        pt_text_format(
            &text, "%s tensor%s, %s weights, %s in %s file%s%s", pt_grouped(pt_pack_tensor_count(pack)).text,
            pt_plural(pt_pack_tensor_count(pack)), pt_short_count(pt_pack_elements(pack)).text,
            pt_short_bytes(pt_file_map_bytes(&pack->map)).text, pt_grouped(pack->map.files.count).text,
            pt_plural(pack->map.files.count), pack->incomplete ? ", as far as could be read" : "");
    pt_print_labelled("", &text);
    pt_text_free(&text);
}

void pt_print_types(const struct pt_pack *pack)
{
    pt_account account = pt_draw_up_account(pack);
    double bytes = 0;
    double elements = 0;
    size_t types = 0;
    for (; types < account.count && account.items[types].tensors > 0; types++) {
        bytes += (double)account.items[types].bytes;
        elements += (double)account.items[types].elements;
    }
    struct pt_text text = {.findings = pack->findings};
    for (size_t i = 0; bytes > 0 && i < PT_MIN(types, (size_t)LISTED_TYPES); i++) {
        double share = 100 * (double)account.items[i].bytes / bytes;
        pt_text_format(&text, "%s%s", i ? ", " : "", account.items[i].name);
        if (types > 1)
            pt_text_format(&text, share < 1 ? " <1%%" : " %.0f%%", share);
    }
    if (bytes > 0 && types > LISTED_TYPES)
        pt_text_format(&text, " and %zu more", types - LISTED_TYPES);
    if (bytes > 0 && elements > 0)
        pt_text_format(&text, "; %.2f bits a weight", 8 * bytes / elements);
    pt_print_labelled("types", &text);
    pt_text_free(&text);
    free(account.items);
}

/* Whether each file that holds a tensor states CRCs. Both lists are in the order of the files. */
static bool has_own_checksums(const struct pt_pack *pack)
{
    size_t next = 0;
    for (size_t i = 0; i < pack->map.segments.count; i++) {
        uint32_t file = pack->map.segments.items[i].parts->file;
        while (next < pack->checksums.count && pack->checksums.items[next].range.file != file)
            next++;
    }
    return next < pack->checksums.count;
}

const char *pt_name_keeper(const struct pt_outcome *outcome)
{
    const struct pt_origin *origin = outcome->pack.origin;
    size_t file = 0;
    while (file + 1 < outcome->pack.map.files.count &&
           outcome->proof.origin.files[file].status != PT_FILE_MATCHED)
        file++;
    return origin->repository ? origin->repository : pt_keeper_text(origin->records[file].keeper);
}

void pt_print_checksums(const struct pt_outcome *outcome)
{
    if (!outcome->proof.complete || !pt_findings_ok(outcome->findings))
        return;
    enum pt_origin_status verdict =
        outcome->proof.origin.files ? pt_origin_verdict(&outcome->proof.origin) : PT_FILE_NO_RECORD;
    struct pt_text text = {.findings = outcome->findings};
    if (outcome->pack.container)
        pt_text_add(&text, "match the container's own, for every byte");
    else if (verdict == PT_FILE_MATCHED)
        pt_text_format(&text, "of the weights match those that %s recorded", pt_name_keeper(outcome));
    else if (has_own_checksums(&outcome->pack))
        pt_text_add(&text, "match the CRCs in the weight files");
    else
        pt_text_format(&text, "%s, so a weight that was changed in the download would pass",
                       verdict == PT_FILE_SKIPPED ? "skipped (--no-origin)" : "not recorded");
    pt_print_labelled("checksums", &text);
    pt_text_free(&text);
}

bool pt_is_worth_listing(const char *left_out)
{
    return *left_out != '.';
}

void pt_print_left_out(const struct pt_outcome *outcome)
{
    const struct pt_pack *pack = &outcome->pack;
    struct pt_text list = {.findings = pack->findings};
    size_t count = 0;
    for (size_t i = 0; i < pack->left_out.count; i++) {
        const struct pt_left_out *file = &pack->left_out.items[i];
        if (!pt_is_worth_listing(file->name) || ++count > LISTED_FILES)
            continue;
        pt_text_format(&list, "%s%s", count > 1 ? ", " : "", file->name);
        if (!pt_ends_with(file->name, "/"))
            pt_text_format(&list, " (%s%s)", pt_short_bytes(file->bytes).text,
                           file->second_copy ? ", a second copy of the weights" : "");
    }
    if (count > LISTED_FILES)
        pt_text_format(&list, ", and %zu more that --json lists", count - LISTED_FILES);
    if (count && outcome->options->command->option_groups & PT_OPTIONS_FILES && !outcome->options->keep_all)
        pt_text_add(&list, "; see --keep-all");
    pt_print_labelled("left out", &list);
    pt_text_free(&list);
}

void pt_print_what_was_checked(const struct pt_outcome *outcome)
{
    pt_print_checksums(outcome);
    if (outcome->proof.complete)
        pt_print_left_out(outcome);
}
