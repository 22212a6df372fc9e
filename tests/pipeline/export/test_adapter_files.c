/* Which file is the adapter, and what becomes of the files beside it and beside its base. */
#include "tests/pipeline/export/adapters.h"
#include "tests/pipeline/export/tokenizers.h"

#define WEIGHTS "lora/adapter_model.safetensors"
#define MODULES \
    "[{'path':'','type':'sentence_transformers.models.Transformer'}," \
    "{'path':'1_Pooling','type':'sentence_transformers.models.Pooling'}]"

/* Another state of the adapter, which would give another model. */
static void write_other(const char *folder, struct lora lora)
{
    lora.adapter.count = 0;
    add_tensor(&lora.adapter, PEFT "model.layers.0.mlp.up_proj.lora_A.weight", "F32", SHAPE(3, 96));
    add_tensor(&lora.adapter, PEFT "model.layers.0.mlp.up_proj.lora_B.weight", "F32", SHAPE(160, 3));
    write_lora(folder, &lora);
}

TEST(a_folder_means_the_file_that_peft_would_load)
{
    struct lora lora = usual_lora();
    write_both(&lora);
    write_other("lora/checkpoint-5", lora);
    expect_merged(to_folder("pack", ADAPTER));
    expect_written(to_gguf("lora", "--base=pack"));
    move_file("lora/checkpoint-5/adapter_model.safetensors", "lora/adapter_model_best.safetensors");
    write_text("lora/adapter_model.bin", "\x80\x02}q");
    expect_merged(to_folder("pack", ADAPTER));
    expect_merged(to_folder("pack", "--adapter", WEIGHTS));
    expect_written(to_folder("pack", "--adapter=lora/adapter_model_best.safetensors"));
    expect_exit(packtool("diff", FOLDER, "merged"), 1);
    expect_refused(to_gguf("lora", "--base=pack"), 3, "several-packs", "adapter_model_best");
    expect(to_folder("pack", "--adapter=lora/adapter_model_old.safetensors")->status != 0);
}

TEST(a_checkpoint_does_not_stand_in_for_the_result_above_it)
{
    struct lora lora = usual_lora();
    write_both(&lora);
    write_lora("lora/checkpoint-5", &lora);
    remove_tree(WEIGHTS);
    expect_refused(to_folder("pack", ADAPTER), 1, "missing-file", "only in checkpoints");
    expect_refused(to_gguf("lora", "--base=pack"), 1, "missing-file", "only in checkpoints");
    expect_merged(to_folder("pack", "--adapter=lora/checkpoint-5"));
    remove_tree("lora/adapter_config.json");
    expect_merged(to_folder("pack", ADAPTER));

    make_folder("run");
    move_file("pack", "run/checkpoint-5");
    expect_written(to_folder("run", NULL));
    write_text("run/config.json", read_text("run/checkpoint-5/config.json"));
    expect_refused(to_folder("run", NULL), 1, "missing-file", "only in checkpoints");
    expect_written(to_folder("run", "--select=checkpoint-5"));
}

TEST(an_earlier_export_is_not_taken_for_the_adapter)
{
    struct lora lora = usual_lora();
    write_both(&lora);
    write_other("older", lora);
    expect_exit(packtool("export", "older", "--base=pack", "-o", "lora/lora.gguf"), 0);
    expect_merged(to_folder("pack", ADAPTER));
    expect_refused(to_gguf("lora", NULL), 3, "several-packs", "holds an adapter twice");
    expect_written(to_gguf("lora", "--base=pack", "--select=adapter_model.safetensors"));
}

TEST(a_batch_follows_a_base_that_changed)
{
    struct lora lora = usual_lora();
    write_lora("in/poet", &lora);
    expect_exit(packtool("batch", "in", "-o", "made", "--to=gguf", "--base=pack"), 0);
    lora_for(runnable_design("qwen3"));
    expect_exit(packtool("batch", "in", "-o", "made", "--to=gguf", "--base=pack"), 0);
    expect_text(key_of("made/poet.gguf", "general.architecture"), "qwen3");
}

TEST(an_adapter_beside_the_weights_is_merged_only_when_named)
{
    struct lora lora = usual_lora();
    write_both(&lora);
    write_lora("own", &lora);
    move_file("own/adapter_model.safetensors", "pack/adapter_model.safetensors");
    move_file("own/adapter_config.json", "pack/adapter_config.json");
    expect_refused(to_gguf("pack", NULL), 3, "unmerged-adapter", "either these weights or");
    const char *said = packtool("export", "pack", "--no-tokenizer", "--to=gguf", "--dry-run")->err;
    expect_contains(said, "give --allow unmerged-adapter");
    expect_lacks(said, "To go on regardless");
    for (const char *const *option =
             (const char *const[]){"--adapter=pack", "--adapter=pack/adapter_model.safetensors", NULL};
         *option; option++) {
        expect_merged(to_folder("pack", *option));
        expect_text(list_files(FOLDER), "config.json model.safetensors");
        expect_written(to_gguf("pack", *option));
    }
    expect_exit(packtool("import", "pack", "-o", "both.pack", "--allow=unmerged-adapter"), 0);
    expect_refused(to_folder("both.pack", "--adapter=both.pack"), 2, "usage", "only as a side file");
    expect_refused(to_folder("pack", ADAPTER), 3, "unmerged-adapter", "is of another adapter");
    expect_exit(to_folder("pack", ADAPTER, "--allow=unmerged-adapter"), 0);
    expect_text(list_files(FOLDER), "config.json model.safetensors");
}

TEST(the_merged_model_has_a_card_of_its_own_and_no_path)
{
    struct lora lora = usual_lora();
    set_config(&lora.adapter, "base_model_name_or_path", "\"some-org/Base\"");
    write_both(&lora);
    write_text("pack/README.md",
               "---\nlicense: mit\nlanguage: [en]\nbase_model: some-org/Older\n---\nThe base.\n");
    write_text("lora/README.md", "---\nlibrary_name: peft\nlanguage:\n- 'no'\n- de\nmodel_name: Poet\n---\n");
    expect_merged(to_folder("pack", ADAPTER));
    expect_text(read_text(FOLDER "/README.md"),
                "---\nlicense: \"mit\"\nlanguage:\n- \"no\"\n- \"de\"\nbase_model: \"some-org/Base\"\n"
                "base_model_relation: finetune\n---\n\nThis is some-org/Base with a LoRA adapter merged into "
                "its weights.\n");
    move_file(FOLDER, "once");
    expect_refused(to_folder("once", ADAPTER), 3, "other-base", "may have this adapter already");
    edit_text("once/README.md", "finetune", "quantized");
    expect_written(to_folder("once", ADAPTER));
    expect_contains(expect_written(to_folder("lora", NULL))->out, "it is copied without its base");
    expect_contains(packtool("export", "pack", ADAPTER, "--to=gguf", "--no-tokenizer", "--dry-run")->out,
                    "name        \"Poet\"");
    expect_written(to_gguf("pack", ADAPTER));
    expect_text(key_of(GGUF, "general.name"), "Poet");
    expect_text(key_of(GGUF, "general.license"), "mit");
    expect_text(key_of(GGUF, "general.base_model.0.name"), "Base");
    edit_text("lora/adapter_config.json", "some-org/Base", "/home/someone/Base");
    expect_merged(to_folder("pack", ADAPTER));
    expect_lacks(read_text(FOLDER "/README.md"), "someone");
    edit_text("lora/adapter_config.json", "/home/", "");
    make_folder("someone/Base");
    write_text("lora/README.md", "---\nlicense: other\nlicense_link: https://someone:word@example.org/terms\n"
                                 "datasets: [/data/someone/train.jsonl, some-org/poems]\n---\n");
    expect_merged(to_folder("pack", ADAPTER));
    expect_lacks(read_text(FOLDER "/README.md"), "someone");
    expect_contains(read_text(FOLDER "/README.md"), "some-org/poems");
    expect_written(to_gguf("lora", "--base=pack"));
    expect_text(key_of(GGUF, "general.base_model.0.repo_url"), NULL);
    make_folder("far");
    move_file("someone", "far/someone");
    move_file("pack", "far/someone/Base");
    expect_written(to_gguf("far/someone/Base", ADAPTER));
    expect_text(key_of(GGUF, "general.base_model.0.repo_url"), NULL);
}

TEST(a_template_without_its_tokenizer_is_not_passed_over)
{
    struct lora lora = usual_lora();
    write_tokenizer("pack", 0, "{}");
    write_both(&lora);
    write_json("lora/tokenizer_config.json", "{'chat_template':'{{ messages }}'}");
    expect_refused(to_folder("pack", ADAPTER), 3, "dropped-file", "without its tokenizer");
    remove_tree("lora/tokenizer_config.json");
    write_text("lora/chat_template.jinja", "{{ messages }}");
    expect_refused(to_folder("pack", ADAPTER), 3, "dropped-file", "without its tokenizer");
    expect_merged(to_folder("pack", ADAPTER, "--chat-template=lora/chat_template.jinja"));
}

TEST(the_bases_template_stays_unless_the_adapter_has_one)
{
    struct lora lora = usual_lora();
    write_both(&lora);
    write_tokenizer("lora", 0, "{'eos_token':'<end>'}");
    write_tokenizer("pack", 0, "{'eos_token':'<end>','chat_template':'{{ member }}'}");
    expect_contains(expect_written(to_folder("pack", ADAPTER))->out, "so the base's stays");
    expect_contains(read_text(FOLDER "/tokenizer_config.json"), "{{ member }}");
    write_text("pack/chat_template.jinja", "{{ file }}");
    expect_exit(packtool("export", "pack", "-o", "base.gguf"), 0);
    for (const char *const *base = PT_PATTERNS("pack", "base.gguf"); *base; base++) {
        expect_written(as_gguf(*base, ADAPTER));
        expect_text(key_of(GGUF, "tokenizer.chat_template"), "{{ file }}");
    }
    write_text("lora/chat_template.jinja", "{{ own }}");
    expect_written(as_gguf("pack", ADAPTER));
    expect_text(key_of(GGUF, "tokenizer.chat_template"), "{{ own }}");
    remove_tree("lora/tokenizer_config.json");
    write_json("pack/generation_config.json", "{'eos_token_id':3}");
    expect_refused(as_gguf("pack", ADAPTER), 3, "dropped-file", "which of its tokens ends a text");
}

TEST(the_adapters_own_files_are_taken_or_accounted_for)
{
    struct lora lora = usual_lora();
    write_both(&lora);
    write_json("pack/generation_config.json", "{'eos_token_id':2}");
    write_json("lora/generation_config.json", "{'eos_token_id':[2,7]}");
    write_json("lora/preprocessor_config.json", "{'max_pixels':99}");
    write_json("lora/other_settings.json", "{}");
    expect_contains(expect_written(to_folder("pack", ADAPTER))->out,
                    "lies beside the adapter, and is left out");
    expect_same_files(FOLDER "/generation_config.json", "lora/generation_config.json");
    expect_same_files(FOLDER "/preprocessor_config.json", "lora/preprocessor_config.json");
    write_text("lora/non_lora_trainables.bin", "\x80\x02}q");
    expect_refused(to_folder("pack", ADAPTER), 3, "dropped-file", "the merge has no place for it");
}

TEST(the_adapter_says_how_the_merged_model_pools)
{
    struct lora lora = lora_for(runnable_design("qwen3"));
    adapt(&lora, (struct lora_module){.name = QUERY});
    write_both(&lora);
    write_json("pack/modules.json", MODULES);
    write_json("pack/1_Pooling/config.json", "{'pooling_mode':'lasttoken'}");
    expect_written(to_gguf("pack", ADAPTER));
    expect_text(key_of(GGUF, "qwen3.pooling_type"), "3");
    move_file(GGUF, "base.gguf");
    write_json("lora/modules.json", MODULES);
    write_json("lora/1_Pooling/config.json", "{'pooling_mode':'mean'}");
    expect_written(to_gguf("pack", ADAPTER));
    expect_text(key_of(GGUF, "qwen3.pooling_type"), "1");
    expect_refused(to_gguf("base.gguf", ADAPTER), 3, "dropped-file", "the merge has no place for it");
    expect_refused(to_gguf("lora", "--base=pack"), 3, "dropped-file", "says how the adapted model pools");

    remove_tree("lora");
    edit_text("pack/config.json", "{", "{\"architectures\": [\"Qwen3Model\"],");
    save_whole(&lora, "score.weight", "score.weight", SHAPE(5, 96));
    set_config(&lora.adapter, "modules_to_save", "[\"score\"]");
    set_config(&lora.adapter, "task_type", "\"SEQ_CLS\"");
    expect_written(merge(&lora, NULL));
    expect_text(list_files(FOLDER), "config.json model.safetensors");
    expect_written(to_gguf("pack", ADAPTER));
    expect_text(key_of(GGUF, "qwen3.pooling_type"), "4");
}

RUN(CASE(a_folder_means_the_file_that_peft_would_load),
    CASE(a_checkpoint_does_not_stand_in_for_the_result_above_it),
    CASE(an_earlier_export_is_not_taken_for_the_adapter), CASE(a_batch_follows_a_base_that_changed),
    CASE(an_adapter_beside_the_weights_is_merged_only_when_named),
    CASE(the_merged_model_has_a_card_of_its_own_and_no_path),
    CASE(a_template_without_its_tokenizer_is_not_passed_over),
    CASE(the_bases_template_stays_unless_the_adapter_has_one),
    CASE(the_adapters_own_files_are_taken_or_accounted_for),
    CASE(the_adapter_says_how_the_merged_model_pools))
