/* Packs on the Hub: their names, the settings, the refusals, and what each command fetches. */
#include <stdlib.h>

#include "tests/pipeline/export/adapters.h"
#include "tests/pipeline/export/quantising.h"
#include "tests/pipeline/open/remote.h"
#include "tests/support/imatrix.h"

static const char *publish_usual_llama(void)
{
    return publish_llama(runnable_design("llama"));
}

static uint64_t size_of_shards(void)
{
    return file_size("pack/" FIRST_SHARD) + file_size("pack/" SECOND_SHARD);
}

TEST(each_spelling_of_a_name_leads_to_its_commit_and_file)
{
    start_hub();
    static const char *const refs[] = {"main", "v1", "a/b", "refs/pr/1", "refs/convert/x"};
    const char *commits[COUNT(refs)];
    for (size_t i = 0; i < COUNT(refs); i++) {
        write_llama("pack", 1);
        write_llama_gguf("pack/sub/a b#%.gguf", 1);
        write_llama_gguf("pack/at@v1/m.gguf", 2);
        write_text("pack/README.md", refs[i]);
        commits[i] = hub_publish(REPOSITORY, "pack", text("refs=%s", refs[i]));
    }
    const char *endpoint = getenv("HF_ENDPOINT");
    const struct {
        const char *name;
        size_t ref;
        const char *file;
    } rows[] = {
        {REMOTE, 0, WEIGHTS},
        {REMOTE "/", 0, WEIGHTS},
        {"hf://models/org/name", 0, WEIGHTS},
        {REMOTE "@v1", 1, WEIGHTS},
        {text(REMOTE "@%s", commits[1]), 1, WEIGHTS},
        {REMOTE "@a%2Fb", 2, WEIGHTS},
        {REMOTE "@refs/pr/1", 3, WEIGHTS},
        {REMOTE "@refs%2Fpr%2F1/" WEIGHTS, 3, WEIGHTS},
        {REMOTE "@refs/convert/x/sub", 4, "sub/a b#%.gguf"},
        {REMOTE "@v1/sub/a b#%.gguf", 1, "sub/a b#%.gguf"},
        {REMOTE "/at@v1/m.gguf", 0, "at@v1/m.gguf"},
        {"https://huggingface.co/org/name", 0, WEIGHTS},
        {"huggingface.co/org/name/tree/v1", 1, WEIGHTS},
        {"hf.co/org/name?library=transformers#usage", 0, WEIGHTS},
        {"https://hf.co/org/name/tree/refs%2Fpr%2F1/at%40v1", 3, "at@v1/m.gguf"},
        {"https://huggingface.co/org/name/blob/v1/sub/a%20b%23%25.gguf", 1, "sub/a b#%.gguf"},
        {"https://huggingface.co/org/name/resolve/refs/pr/1/at@v1/m.gguf?download=true", 3, "at@v1/m.gguf"},
        {"https://huggingface.co/org/name/raw/a%2Fb/" WEIGHTS, 2, WEIGHTS},
        {"https://huggingface.co/org/name/blame/v1/" WEIGHTS, 1, WEIGHTS},
        {text("%s/org/name/tree/v1", endpoint), 1, WEIGHTS},
        {text("%s/org/name", endpoint + strlen("http://")), 0, WEIGHTS},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].name);
        hub_clear();
        const struct command *run = expect_exit(remote("measure", rows[i].name), 0);
        expect_json(run, "format", pt_equal(rows[i].file, WEIGHTS) ? "safetensors" : "gguf");
        expect(hub_fetched(rows[i].file) > 0);
        expect_count(hub_count(text("stage=content revision!=%s", commits[rows[i].ref])), 0);
    }
}

TEST(a_name_that_is_not_a_models_makes_no_request)
{
    publish_usual_llama();
    const char *const names[] = {
        "hf://",
        "hf://gpt2",
        "hf://datasets/org/name",
        "hf://spaces/org/name",
        "hf://kernels/org/name",
        "hf://buckets/org/name",
        "https://huggingface.co/datasets/org/name",
        "hf://org/a--b",
        "hf://org/a..b",
        "hf://org/-a",
        "hf://org/a.",
        "hf://org/name.git",
        "hf://org/name:Q4_K_M",
        "hf://org/a b",
        "hf://org/a?b",
        "hf://../name",
        text("hf://org/%s", repeated("a", 97)),
        "hf://org/name@",
        "hf://org/name@..",
        "hf://org/name/../other",
        "https://huggingface.co/org/name/blob/main/%2E%2E/other",
        text("%s/org/name", hub_command("url foreign")->valuestring),
    };
    for (size_t i = 0; i < COUNT(names); i++) {
        name_row("%s", names[i]);
        expect_refused(remote("measure", names[i]), 2, "usage", "");
        expect_count(hub_count(""), 0);
    }
    const char *longest = text("O-r_g.1/%s", repeated("a", 96));
    hub_publish(longest, "pack", "");
    expect_exit(remote("measure", text("hf://%s", longest)), 0);
}

TEST(nothing_but_a_remote_name_touches_the_network)
{
    publish_usual_llama();
    expect_contains(expect_exit(remote("measure", REPOSITORY), 4)->out, REMOTE);
    add_snapshot("hf-home/" ENTRY, COMMIT, "pack");
    expect_exit(import_remote(REPOSITORY), 0);
    /* A folder that a crawler made is a path before it is a URL. */
    move_file("pack", "huggingface.co/org/name");
    expect_exit(import_remote("huggingface.co/org/name"), 0);
    expect_count(hub_count(""), 0);
}

TEST(offline_means_no_request)
{
    publish_usual_llama();
    static const char *const variables[] = {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"};
    static const char *const values[] = {"1", "on", "Yes", "TRUE"};
    unsetenv("HF_HUB_OFFLINE");
    for (size_t i = 0; i < COUNT(values); i++) {
        name_row("%s", values[i]);
        setenv(variables[i % 2], values[i], 1);
        expect_refused(import_remote(REMOTE), 4, "offline", variables[i % 2]);
        unsetenv(variables[i % 2]);
    }
    expect_count(hub_count(""), 0);
    setenv("HF_HUB_OFFLINE", "false", 1);
    expect_exit(remote("measure", REMOTE), 0);
}

TEST(a_setting_that_cannot_be_used_is_named)
{
    static const char *const rows[][2] = {{"HF_TOKEN", HUB_TOKEN " and more"},
                                          {"HF_ENDPOINT", "ftp://127.0.0.1:0"},
                                          {"HF_HUB_ETAG_TIMEOUT", "soon"},
                                          {"HF_HUB_DOWNLOAD_TIMEOUT", "0"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        start_hub();
        setenv(rows[i][0], rows[i][1], 1);
        expect_refused(remote("measure", REMOTE), 2, "usage", rows[i][0]);
        expect_count(hub_count(""), 0);
    }
}

static void expect_token(const char *token)
{
    hub_clear();
    expect_exit(remote("measure", REMOTE), 0);
    expect_count(hub_count(text("host=hub token!=%s", token)), 0);
}

TEST(the_token_is_the_first_that_is_set)
{
    publish_usual_llama();
    const char *folder = replaced(getenv("HF_HOME"), "/hf-home", "");
    const char *home = text("%s", getenv("HOME") ? getenv("HOME") : "/");
    static const char *const files[] = {"named", "hf-home/token", "xdg/huggingface/token",
                                        "home/.cache/huggingface/token"};
    const char *const variables[][2] = {{"HF_TOKEN_PATH", "~/../named"},
                                        {"HF_HOME", "$HOME/../hf-home"},
                                        {"XDG_CACHE_HOME", text("%s/xdg", folder)},
                                        {"HOME", text("%s/home", folder)}};
    static const char *const tokens[] = {HUB_TOKEN, HUB_STRANGER_TOKEN};
    for (size_t i = 0; i < COUNT(files); i++) {
        write_text(files[i], text(" %s \r\n", tokens[i % 2]));
        setenv(variables[i][0], variables[i][1], 1);
    }
    setenv("HUGGING_FACE_HUB_TOKEN", HUB_STRANGER_TOKEN "\n", 1);
    expect_token(HUB_TOKEN);
    setenv("HF_TOKEN", " ", 1);
    expect_token(HUB_STRANGER_TOKEN);
    setenv("HUGGING_FACE_HUB_TOKEN", "", 1);
    for (size_t i = 0; i < COUNT(files); i++) {
        name_row("%s", files[i]);
        if (i > 0)
            unsetenv(variables[i - 1][0]);
        expect_token(tokens[i % 2]);
    }
    name_row("no token");
    remove_tree("home/.cache");
    expect_token("");
    setenv("HF_TOKEN", HUB_TOKEN, 1);
    setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
    expect_token("");
    setenv("HOME", home, 1);
}

TEST(a_token_file_as_windows_saves_it_gives_its_token)
{
    publish_usual_llama();
    unsetenv("HF_TOKEN");
    write_text("hf-home/token", "\xEF\xBB\xBF" HUB_TOKEN "\r\n");
    expect_token(HUB_TOKEN);
    struct bytes wide = copy_bytes("\xFF\xFE", 2);
    for (const char *letter = HUB_TOKEN "\r\n"; *letter; letter++)
        add_number(&wide, 2, (uint8_t)*letter, false);
    write_file("hf-home/token", wide);
    expect_token(HUB_TOKEN);
}

TEST(an_endpoint_may_have_a_path_and_a_proxy)
{
    publish_usual_llama();
    import_locally();
    setenv("HF_ENDPOINT", text("%s/mirror/", getenv("HF_ENDPOINT")), 1);
    hub_fault("pages size=2");
    expect_imported(import_remote(REMOTE));
    for (const cJSON *request = hub_requests("host=hub")->child; request; request = request->next)
        expect_contains(json_text(request, "path"), "/mirror/");
    expect_count(hub_count("proxied=True"), 0);

    hub_clear();
    unsetenv("no_proxy");
    unsetenv("NO_PROXY");
    expect_imported(import_remote(REMOTE));
    expect_count(hub_count("proxied=False"), 0);
}

TEST(each_refusal_has_its_own_message)
{
    publish_usual_llama();
    hub_publish("org/gated", "pack", "access=gated");
    hub_publish("org/private", "pack", "access=private");
    hub_publish("org/disabled", "pack", "access=disabled");
    static const struct {
        const char *name, *token, *fault, *code, *part;
    } rows[] = {
        {"hf://org/gated", "", NULL, "gated-model", "org/gated"},
        {"hf://org/gated", HUB_STRANGER_TOKEN, NULL, "gated-model", "org/gated"},
        {"hf://org/gated", "", "asterisks", "gated-model", "org/gated"},
        {"hf://org/gated/" FIRST_SHARD, HUB_STRANGER_TOKEN, "asterisks", "gated-model", "org/gated"},
        {"hf://org/private", "", NULL, "not-on-hub", "private"},
        {"hf://org/private", HUB_STRANGER_TOKEN, NULL, "not-on-hub", "private"},
        {"hf://org/absent", "", NULL, "not-on-hub", "private"},
        {"hf://org/absent", HUB_TOKEN, NULL, "not-on-hub", "org/absent"},
        {REMOTE "@v9", HUB_TOKEN, NULL, "not-on-hub", "revision"},
        {REMOTE "@" COMMIT, HUB_TOKEN, NULL, "not-on-hub", "revision"},
        {REMOTE "/absent.gguf", HUB_TOKEN, NULL, "not-on-hub", "absent.gguf"},
        {"hf://org/disabled", HUB_TOKEN, NULL, "hub-refused", "disabled"},
        {REMOTE, "hf_mockRevoked", NULL, "hub-refused", "token"},
        {REMOTE, HUB_WEAK_TOKEN, NULL, "hub-refused", "your token's settings"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        hub_clear();
        setenv("HF_TOKEN", rows[i].token, 1);
        if (rows[i].fault)
            hub_fault("%s", rows[i].fault);
        const struct command *run =
            expect_refused(import_remote(rows[i].name), 4, rows[i].code, rows[i].part);
        expect(!json_at(run->json, "findings.1"));
        /* A refusal is final, though several ranges may meet it at once. */
        for (const cJSON *request = hub_requests("")->child; request; request = request->next)
            expect(hub_count(text("'path=%s'", json_text(request, "path"))) <= 3);
    }
    hub_clear();
    setenv("HF_TOKEN", HUB_TOKEN, 1);
    import_locally();
    expect_imported(import_remote("hf://org/gated"));
    expect_imported(import_remote("hf://org/private"));
}

TEST(a_remote_output_has_the_bytes_of_the_local_one)
{
    struct design design = wide_design();
    design.vocabulary = 3000;
    publish_llama(design);
    write_llama_gguf("pack/other/m.gguf", 1);
    write_file("pack/flax_model.msgpack", copy_bytes(NULL, 1 << 20));
    hub_publish(REPOSITORY, "pack", "");
    import_locally();
    expect_imported(import_remote(REMOTE));
    expect(hub_fetched("") <= size_of_shards() * 11 / 10);
    expect(hub_fetched("other/m.gguf") + hub_fetched("flax_model.msgpack") < 10000);
    expect_count(hub_count("stage=revision"), 1);
    expect_count(hub_count("stage=resolve file=" FIRST_SHARD), 1);
    expect(!exists("hf-home"));

    static const char *const rows[][3] = {{"--to=gguf", "--type=f16", GGUF},
                                          {"--to=gguf", "--type=q4_k_m", GGUF},
                                          {"--to=gguf", "--bits=5", GGUF},
                                          {"--to=safetensors", "--type=bf16", FOLDER}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][1]);
        const char *output = rows[i][2];
        expect_exit(remote("export", REMOTE, rows[i][0], rows[i][1], "-o", output), 0);
        remove_tree("kept");
        move_file(output, "kept");
        /* A download in the cache has the repository's name too, which an export records. */
        add_snapshot("cache/models--org--name", COMMIT, "pack");
        expect_exit(packtool("export", "cache/models--org--name", rows[i][0], rows[i][1], "-o", output), 0);
        expect_same_files("kept", output);
        remove_tree("cache");
    }
}

TEST(a_command_fetches_only_what_it_needs)
{
    publish_large_file();
    uint64_t size = file_size("pack/" WEIGHTS);
    const struct command *local = expect_exit(packtool("measure", "pack", "--tensors", "--json"), 0);
    expect_json(expect_exit(remote("measure", REMOTE, "--tensors"), 0), "tensors",
                json_text(local->json, "tensors"));
    expect(hub_fetched("") < size / 50);

    hub_clear();
    expect_exit(remote("export", REMOTE, "--to=safetensors", "--dry-run"), 0);
    expect(hub_fetched("") < size / 50);

    hub_clear();
    expect_exit(packtool("dump", "pack", "b", "-o", "local.npy"), 0);
    expect_exit(remote("dump", REMOTE, "b", "-o", "b.npy"), 0);
    expect_same_files("b.npy", "local.npy");
    expect(hub_fetched("") < size / 20);

    hub_clear();
    expect_json(expect_exit(remote("verify", REMOTE), 0), "origin.status", "matched");
    expect(hub_fetched("") >= size && hub_fetched("") < size * 11 / 10);
    expect(hub_count("host=cdn range=") == 0 && hub_count("host=cdn") > 2);
}

TEST(a_cached_file_is_not_fetched)
{
    const char *commit = publish_usual_llama();
    import_locally();
    add_snapshot("hf-home/" ENTRY, commit, "pack");
    expect_imported(import_remote(REMOTE));
    expect_count(hub_count("stage=content"), 0);

    /* A blob serves every commit that has it, and the cache's own main is not trusted. */
    flip_a_weight("pack/" SECOND_SHARD);
    hub_publish(REPOSITORY, "pack", "");
    import_locally();
    const char *cached = list_files("hf-home");
    expect_imported(import_remote(REMOTE));
    expect_count(hub_count("stage=content file!=" SECOND_SHARD), 0);
    expect_text(list_files("hf-home"), cached);

    const char *blob = text("hf-home/" ENTRY "/blobs/%s", sha256_of("pack/" FIRST_SHARD));
    flip_a_weight(blob);
    expect_imported(import_remote(REMOTE));
    resize_file(blob, 1000);
    expect_imported(import_remote(REMOTE));
}

TEST(a_damaged_blob_that_is_too_large_to_check_first_is_named)
{
    start_hub();
    struct model model = {0};
    add_tensor(&model, "w", "F32", SHAPE(3000, 2900));
    write_pack("pack", &model, 1);
    hub_publish(REPOSITORY, "pack", "");
    const char *blob = text("hf-home/" ENTRY "/blobs/%s", sha256_of("pack/" WEIGHTS));
    copy_file("pack/" WEIGHTS, blob);
    flip_a_weight(blob);
    expect_contains(expect_refused(import_remote(REMOTE), 1, "origin-mismatch", WEIGHTS)->out,
                    "packtool repair org/name");
}

TEST(other_kinds_of_pack_are_read_too)
{
    publish_usual_llama();
    import_locally();
    make_folder("files");
    copy_file("local.pack", "files/m.pack");
    hub_publish("org/container", "files", "");
    expect_exit(remote("restore", "hf://org/container/m.pack", "-o", FOLDER), 0);
    expect_same_files(FOLDER, "pack");
    expect_exit(remote("diff", REMOTE, "hf://org/container"), 0);

    struct design design = runnable_design("llama");
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    remove_tree("files");
    write_split_gguf("files/F32/m", &gguf, 3);
    write_llama_gguf("files/m-Q8_0.gguf", 1);
    hub_publish("org/quants", "files", "");
    expect_contains(remote("verify", "hf://org/quants")->out, "--select");
    const char *id = json_text(expect_exit(packtool("verify", "files/F32", "--json"), 0)->json, "content_id");
    expect_json(expect_exit(remote("verify", "hf://org/quants", "--select=f32"), 0), "content_id", id);
    expect_json(expect_exit(remote("verify", "hf://org/quants/F32/m-00002-of-00003.gguf"), 0), "content_id",
                id);

    write_text("archives/m.tar.gz", "\x1F\x8B\x08 and the rest of it");
    hub_publish("org/archives", "archives", "");
    expect_refused(import_remote("hf://org/archives/m.tar.gz"), 3, "unsupported-archive", "from the Hub");

    flip_a_weight("pack/" FIRST_SHARD);
    expect_exit(remote("diff", "pack", REMOTE), 1);
    remove_tree("pack/" SECOND_SHARD);
    hub_publish("org/partial", "pack", "");
    expect_refused(import_remote("hf://org/partial"), 1, "missing-file", SECOND_SHARD);
}

#define ANY_IMATRIX "--allow=wrong-imatrix"

/* The option's value is the folder or file `local`, and then the same on the Hub. */
static void compare_option(const char *pack, const char *option, const char *local, const char *name)
{
    name_row("%s", option);
    /* Q8_0 makes no use of importance. */
    const char *type = pt_equal(option, "--imatrix") ? "--type=q4_0" : "--type=q8_0";
    expect_exit(packtool("export", pack, type, ANY_IMATRIX, option, local, "-o", "local.gguf", "--force"), 0);
    hub_clear();
    expect_exit(remote("export", pack, type, ANY_IMATRIX, option, name, "-o", GGUF), 0);
    expect(hub_fetched("") > 0);
    expect_equal_values(GGUF, "local.gguf", NULL);
}

TEST(an_option_that_names_a_pack_takes_a_remote_one)
{
    start_hub();
    struct lora lora = usual_lora();
    write_both(&lora);
    write_tokenizer("pack", 0, "{'eos_token':'<end>'}");
    write_tokenizer("words", 2, "{'eos_token':'<5>'}");
    struct design design = runnable_design("llama");
    struct gguf gguf = convert_to_gguf(&design, &lora.merged);
    struct model means = imatrix_of(&gguf);
    gguf = imatrix_as_gguf(&means);
    write_gguf("data/i.gguf", &gguf);
    write_text("data/chat.jinja", "{{ messages }} and more");
    hub_publish(REPOSITORY, "pack", "");
    hub_publish("org/lora", "lora", "");
    hub_publish("org/words", "words", "");
    hub_publish("org/data", "data", "");

    expect_merged(remote("export", REMOTE, "--to=safetensors", "--adapter=hf://org/lora", "-o", FOLDER));
    compare_option("lora", "--base", "pack", REMOTE);
    compare_option("pack", "--tokenizer", "words", "hf://org/words");
    expect_text(key_of(GGUF, "tokenizer.ggml.eos_token_id"), "5");
    compare_option("pack", "--imatrix", "data/i.gguf", "hf://org/data/i.gguf");
    expect_text(key_of(GGUF, "quantize.imatrix.dataset"), "wiki.txt");
    compare_option("pack", "--chat-template", "data/chat.jinja", "hf://org/data/chat.jinja");
    expect_text(key_of(GGUF, "tokenizer.chat_template"), read_text("data/chat.jinja"));

    const struct {
        const char *option, *folder, *file;
    } rows[] = {{"--adapter=hf://org/lora", "lora", "adapter_model.safetensors"},
                {"--tokenizer=hf://org/words", "words", "tokenizer_config.json"},
                {"--imatrix=hf://org/data/i.gguf", "data", "i.gguf"},
                {"--chat-template=hf://org/data/chat.jinja", "data", "chat.jinja"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s with a flipped bit", rows[i].option);
        hub_clear();
        hub_fault("flip file=%s at=%" PRIu64, rows[i].file,
                  file_size(text("%s/%s", rows[i].folder, rows[i].file)) - 4);
        expect_refused(remote("export", "pack", "--type=q4_0", ANY_IMATRIX, rows[i].option, "-o", GGUF), 1,
                       "origin-mismatch", rows[i].file);
    }

    /* A name that a file gives is not the user's leave to use the network. */
    hub_clear();
    set_config(&lora.adapter, "base_model_name_or_path", "\"" REMOTE "\"");
    write_both(&lora);
    expect(remote("export", "lora", "-o", GGUF)->status != 0);
    expect_count(hub_count(""), 0);
}

static struct command *run_batch(int status)
{
    hub_clear();
    return expect_exit(remote("batch", "lists/models.txt", "-o", "packs", "--lock=packs/lock",
                              "--junit=packs/junit.xml", "--markdown=packs/report.md"),
                       status);
}

TEST(a_batch_takes_remote_packs_and_stores_no_secret)
{
    publish_large_file();
    import_locally();
    write_llama_gguf("quants/a.gguf", 1);
    write_llama_gguf("quants/b.gguf", 2);
    hub_publish("org/quants", "quants", "");
    write_text("lists/models.txt", REMOTE "\r\nhttps://huggingface.co/org/quants\r\n");
    run_batch(0);
    expect_same_files("packs/org--name.pack", "local.pack");
    add_snapshot("cache/models--org--quants", COMMIT, "quants");
    write_text("cached.txt", "cache/models--org--quants\n");
    expect_exit(packtool("batch", "cached.txt", "-o", "expected"), 0);
    remove_tree("expected/.packtool-batch");
    expect_contains(list_files("packs"), list_files("expected"));

    run_batch(0);
    expect(hub_fetched(WEIGHTS) < file_size("pack/" WEIGHTS) / 50);

    /* A push that keeps every name and size. */
    flip_a_weight("pack/" WEIGHTS);
    hub_publish(REPOSITORY, "pack", "");
    expect_contains(run_batch(1)->out, "lock-mismatch");
    remove_tree("packs/lock");
    write_text("lists/models.txt", "hf://org/absent\n" REMOTE "\n");
    expect_contains(run_batch(4)->out, "not-on-hub");
    import_locally();
    expect_same_files("packs/org--name.pack", "local.pack");

    char *names = list_files("packs");
    for (const char *name = strsep(&names, " "); name; name = strsep(&names, " ")) {
        struct bytes bytes = read_file(text("packs/%s", name));
        expect(!memmem(bytes.data, bytes.size, HUB_TOKEN, strlen(HUB_TOKEN)));
        expect(!memmem(bytes.data, bytes.size, HUB_SIGNATURE, strlen(HUB_SIGNATURE)));
    }
}

RUN(CASE(each_spelling_of_a_name_leads_to_its_commit_and_file),
    CASE(a_name_that_is_not_a_models_makes_no_request), CASE(nothing_but_a_remote_name_touches_the_network),
    CASE(offline_means_no_request), CASE(a_setting_that_cannot_be_used_is_named),
    CASE(the_token_is_the_first_that_is_set), CASE(a_token_file_as_windows_saves_it_gives_its_token),
    CASE(an_endpoint_may_have_a_path_and_a_proxy), CASE(each_refusal_has_its_own_message),
    CASE(a_remote_output_has_the_bytes_of_the_local_one), CASE(a_command_fetches_only_what_it_needs),
    CASE(a_cached_file_is_not_fetched), CASE(a_damaged_blob_that_is_too_large_to_check_first_is_named),
    CASE(other_kinds_of_pack_are_read_too), CASE(an_option_that_names_a_pack_takes_a_remote_one),
    CASE(a_batch_takes_remote_packs_and_stores_no_secret))
