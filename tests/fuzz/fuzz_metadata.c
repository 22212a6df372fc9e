/* A pack's card and other metadata, and a user's template and edits. Each line of "edits" is one. */
#include "formats/formats.h"
#include "formats/metadata_listing.h"
#include "pipeline/open/model_name.h"
#include "tests/fuzz/entry.h"

enum { MOST_EDITS = 8 };

static void save_with(const char *edits, const char *template)
{
    struct model model = family_sample("llama");
    struct bytes seed = {0};
    put_text(&seed, "README.md",
             "---\nlicense: 'mit' # a\nlanguage: [en, \"de\"]\nbase_model:\n- org/name\ntags:\n  - a\n"
             "model-index:\n- name: toy\n  results: []\nwidget: |\n  text\n---\n");
    put_text(&seed, ".git/config", "[remote \"origin\"]\n\turl = https://example.org/org/name.git\n");
    put_text(&seed, "tokenizer_config.json",
             quoted("{'eos_token':'a','chat_template':[{'name':'rag','template':'{{ b }}'}]}"));
    put_text(&seed, "tokenizer.json",
             quoted("{'pre_tokenizer':{'type':'ByteLevel','add_prefix_space':false},"
                    "'model':{'vocab':{'a':0,'b':1,'ab':2},'merges':['a b']}}"));
    put_text(&seed, "template", template);
    put_text(&seed, "edits", edits);
    put_model(&seed, &model);
    save_seed(seed);
}

void write_seeds(void)
{
    save_with("general.tags=a,b\ntokenizer.ggml.eos_token_id=ab\nmine.x=i8:-1\ngeneral.license",
              "{{ a }}\r\n");
    save_with("eos_token_id=[\"ab\",1]\nrope_scaling={\"factor\":2}\nnotes=float:1",
              quoted("{'chat_template':'{% if a %}{% endif %}'}"));
}

static bool plan_with_edits(const char *writer, const char *name)
{
    struct opened *opened = open_pack("pack");
    const char *edits[MOST_EDITS];
    struct pt_export_options options = {pt_writer_named(writer), .model_name = name, .tokenizer = "pack",
                                        .chat_template = "pack/template", .edits = edits};
    for (char *rest = read_text("pack/edits"); rest && options.edit_count < MOST_EDITS;)
        edits[options.edit_count++] = strsep(&rest, "\n");
    struct pt_plan plan;
    bool ok = judge(pt_plan_export(&plan, &opened->pack, &opened->run, options), opened);
    pt_plan_free(&plan);
    return ok;
}

bool run_entry(void)
{
    struct opened *opened = open_pack("pack");
    cJSON *metadata = pt_list_metadata(&opened->pack, &opened->findings);
    insist(metadata != NULL, "any pack's metadata is listed", opened);
    cJSON_Delete(metadata);
    if (!is_small(opened) || !is_file("pack/edits") || !is_file("pack/template"))
        return false;
    const char *name = pt_name_model(&opened->pack, "pack", &opened->pack.arena);
    insist(name && *name && !strchr(name, '/'), "a model's name is no path", opened);
    return plan_with_edits("gguf", name) || plan_with_edits("safetensors", name);
}
