/* From a state dict to the model's tensors: ties, trainers' prefixes and quantised conventions. */
#include "tests/formats/pytorch/fixture.h"
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/support/families.h"

/* The head comes first here, and must not be the name that stays. */
TEST(a_tied_head_goes_only_if_the_config_ties_it)
{
    struct design design = tiny_design("llama");
    design.tied = true;
    struct model model = build_model(&design);
    struct tensor embedding = *find_tensor(&model, "model.embed_tokens.weight");
    struct model rest = build_model(&design);
    remove_tensor(&rest, embedding.name);
    struct torch torch = {0};
    append_tensor(&torch.storages, embedding);
    open_dict(&torch);
    pickle_view(&torch, "lm_head.weight", 0, 0, embedding.shape, SHAPE(design.width, 1));
    pickle_view(&torch, embedding.name, 0, 0, embedding.shape, SHAPE(design.width, 1));
    pickle_tensors(&torch, &rest);
    close_dict(&torch);
    write_torch_zip(WEIGHTS, &torch);
    write_text("p/config.json", config_text(&model));
    struct outcome *outcome = expect_clean(expect_round_trip("p"));
    expect_text(content_id(outcome), id_as_safetensors(model));
    expect(!pt_segment_of_tensor(&outcome->pack.map, 0)->is_view);

    /* A head with a storage of its own stays, and so does one that the config does not tie. */
    embedding.name = "lm_head.weight";
    append_tensor(&model, embedding);
    write_model("q/pytorch_model.bin", model);
    write_text("q/config.json", config_text(&model));
    expect_text(content_id(verify("q")), id_as_safetensors(model));
    set_config(&model, "tie_word_embeddings", "false");
    write_text("p/config.json", config_text(&model));
    expect_text(content_id(expect_clean(verify("p"))), id_as_safetensors(model));
}

TEST(an_encoder_and_a_decoder_share_one_name)
{
    static const struct {
        const char *family, *is_tied;
        size_t count;
    } rows[] = {{"t5", "true", 1},
                {"t5", "false", 2},
                {"bart", "true", 1},
                {"bart", "false", 4},
                {"other", "true", 4}};
    struct torch torch = {0};
    unsigned storage = add_storage(&torch, "F32", 15);
    open_dict(&torch);
    for (char *names = text("encoder.embed_tokens shared decoder.embed_tokens lm_head"); names;)
        pickle_view(&torch, text("%s.weight", strsep(&names, " ")), storage, 0, SHAPE(3, 5), SHAPE(5, 1));
    close_dict(&torch);
    write_torch_zip(WEIGHTS, &torch);
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        write_text("p/config.json", text("{\"model_type\": \"%s\", \"tie_word_embeddings\": %s}",
                                         rows[i].family, rows[i].is_tied));
        struct outcome *outcome = expect_clean(verify("p"));
        expect_count(outcome->pack.tensors.count, rows[i].count);
        expect(pt_pack_find(&outcome->pack, "shared.weight"));
    }
}

static struct model under(const char *prefix, struct model model)
{
    for (size_t i = 0; i < model.count; i++)
        model.tensors[i].name = text("%s%s", prefix, model.tensors[i].name);
    return model;
}

TEST(a_trainers_prefixes_are_taken_off)
{
    struct design design = tiny_design("llama");
    static const char *const prefixes[] = {"module._orig_mod.", "model.", "actor.lm.", "language_model."};
    for (size_t i = 0; i < COUNT(prefixes); i++) {
        name_row("%s", prefixes[i]);
        struct model model = under(prefixes[i], build_model(&design));
        struct model bare = build_model(&design);
        append_tensor(&bare, *add_tensor(&model, "loss.weight", "F32", SHAPE(7)));
        write_model("p/last.ckpt", model);
        write_text("p/config.json", config_text(&model));
        expect_text(content_id(expect_clean(verify("p"))), id_as_safetensors(bare));
    }

    struct model both = under("student.", build_model(&design));
    add_tensor(&both, "teacher.lm_head.weight", "F32", SHAPE(3, 5));
    write_model("p/last.ckpt", both);
    expect_contains(expect_exit(packtool("export", "p", "--to", "safetensors", "-o", "out"), 3)->err,
                    "start with student.");
    expect_json(expect_exit(packtool("verify", "p", "--state-dict", "student.", "--json"), 0), "content_id",
                id_as_safetensors(build_model(&design)));
    expect_exit(packtool("verify", "p", "--state-dict", "./student."), 0);
    expect_exit(packtool("verify", "p", "--state-dict", "pupil."), 2);
}

TEST(a_prefix_without_rules_is_taken_off_or_refused)
{
    static const struct {
        const char *file, *prefix, *head, *read_as;
    } rows[] = {
        {"last.ckpt", "", "classifier", ""},
        {"last.ckpt", "vit.", "classifier", "vit."},
        {"last.ckpt", "model.vit.", "model.classifier", "vit."},
        {"last.ckpt", "net.", "net.pooler", ""},
        {"last.ckpt", "mine.", "mine.lm_head", ""},
        {"last.ckpt", "mine.", "mine.pooler", NULL},
        {"last.ckpt", "mine.", "classifier", NULL},
        {"pytorch_model.bin", "mine.", "classifier", NULL},
        {"pytorch_model.bin", "mine.own.", "classifier", "mine.own."},
        {"last.ckpt", "mine.own.", "classifier", NULL},
        {"pytorch_model.bin", "roberta.", "classifier", "roberta."},
        {"pytorch_model.bin", "mine.", "mine.pooler", NULL},
        {"pytorch_model.bin", "net.", "classifier", NULL},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        struct model model = {0};
        add_tensor(&model, text("%sembeddings.weight", rows[i].prefix), "F32", SHAPE(2, 7));
        add_tensor(&model, text("%sencoder.layer.0.weight", rows[i].prefix), "F32", SHAPE(3, 7));
        add_tensor(&model, text("%s.weight", rows[i].head), "F32", SHAPE(5, 3));
        write_model(text("p/%s", rows[i].file), model);
        write_text("p/config.json", "{\"model_type\": \"vit\"}");
        const char *report =
            expect_exit(packtool("export", "p", "--to", "safetensors", "-o", "out"), rows[i].read_as ? 0 : 3)
                ->err;
        if (rows[i].read_as)
            expect(pt_pack_find(&verify("out")->pack, text("%sembeddings.weight", rows[i].read_as)));
        else
            expect_contains(report, text("which is %.4s", rows[i].prefix));
    }

    /* Most classes have such names, but a trainer gives them to any body. */
    struct model body = {0};
    add_tensor(&body, "model.layers.0.weight", "F32", SHAPE(3, 7));
    write_model(WEIGHTS, body);
    expect(pt_pack_find(&verify("p")->pack, "model.layers.0.weight"));
    move_file(WEIGHTS, "p/last.ckpt");
    expect(pt_pack_find(&verify("p")->pack, "layers.0.weight"));
}

TEST(a_convention_applies_to_tensors_that_lie_in_order)
{
    struct model model = {0};
    struct affine layer = random_affine("m", (struct affine){24, 96, 32, .bits = 4, .shuffled = true});
    add_gptq(&model, "a", &layer, 2);
    add_gptq(&model, "b", &layer, 2);
    set_config(&model, "quantization_config", gptq_config(&layer, 2));
    const char *id = id_as_safetensors(model);
    write_text("p/config.json", config_text(&model));
    remove_tensor(&model, "b.scales");
    unsigned scales = (unsigned)(find_tensor(&model, "a.scales") - model.tensors);
    for (int is_turned = 0; is_turned <= 1; is_turned++) {
        struct torch torch = torch_of(&model);
        pickle_view(&torch, "b.scales", scales, 0, SHAPE(3, 24), is_turned ? SHAPE(1, 3) : SHAPE(24, 1));
        pickle_raw(&torch, "s");
        write_torch_zip(WEIGHTS, &torch);
        if (is_turned)
            expect_only(measure("p"), "unsupported-type", "tensor b.scales is a strided view");
        else
            expect_text(content_id(expect_clean(expect_round_trip("p"))), id);
    }
}

RUN(CASE(a_tied_head_goes_only_if_the_config_ties_it), CASE(an_encoder_and_a_decoder_share_one_name),
    CASE(a_trainers_prefixes_are_taken_off), CASE(a_prefix_without_rules_is_taken_off_or_refused),
    CASE(a_convention_applies_to_tensors_that_lie_in_order))
