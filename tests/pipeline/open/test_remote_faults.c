/* Whatever the Hub or the network does, a run ends in a verified output or in none. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/pipeline/export/quantising.h"
#include "tests/pipeline/open/remote.h"

/* Within the tensor "c" of the large file, and the lowest byte of a weight. */
#define MIDDLE "9000000"

/* For a body. No wait between tries is longer either. */
static void set_timeout(const char *seconds)
{
    setenv("HF_HUB_DOWNLOAD_TIMEOUT", seconds, 1);
}

/* In place of all earlier ones. Semicolons part them. */
static void set_faults(const char *faults)
{
    name_row("%s", faults);
    hub_clear();
    char *rest = text("%s", faults);
    for (const char *fault = strsep(&rest, ";"); fault; fault = strsep(&rest, ";"))
        hub_fault("%s", fault);
}

static void expect_survived(const char *faults)
{
    const void *mark = scratch_mark();
    set_faults(faults);
    expect_imported(import_remote(REMOTE));
    expect(hub_count("fault!=") > 0);
    scratch_release(mark);
}

/* The working directory is as it was, so no partial output is left either. */
static struct command *expect_failed(const char *faults, int status, const char *code, const char *part)
{
    set_faults(faults);
    remove_outputs();
    const char *before = list_files(".");
    struct command *run = expect_refused(import_remote(REMOTE), status, code, part);
    expect_text(list_files("."), before);
    return run;
}

static double number_at(const cJSON *request, const char *key)
{
    return json_at(request, key)->valuedouble;
}

TEST(what_the_hub_may_do_changes_nothing)
{
    publish_llama(runnable_design("llama"));
    write_text("pack/README.md", "");
    hub_publish(REPOSITORY, "pack", "");
    import_locally();
    expect_survived("pages size=1");
    expect_survived("pages size=2; foreign-link");
    expect_survived("no-redirect");
    expect_survived("range-bound; cut file=config.json size=9 times=2; cut host=cdn size=99 times=3");
    expect_survived("answer on=revision status=500 times=1; answer on=tree status=502 times=1;"
                    "answer on=resolve status=504 times=1; answer status=408 times=1");
    expect_survived("html on=revision status=503 times=1; html on=content host=cdn status=502 times=1");
    expect_survived("drop on=revision times=1; cut on=tree times=1; reset file=config.json times=1");
    expect_survived("pages size=2; cut on=tree skip=1 times=1");

    set_faults("renamed name=org/old to=org/name; pages size=2");
    expect_imported(import_remote("hf://org/old"));

    /* The Hub's own host may send a small file whole. */
    expect_survived("ignore-range host=hub");
}

TEST(signed_urls_are_used_as_they_were_given)
{
    publish_large_file();
    import_locally();
    expect_survived("range-bound; get-only; need-range size=1000000; gzip-if-offered");
    expect_count(hub_count("status=403") + hub_count("status=400") + hub_count("host=cdn status=200"), 0);
    expect_count(hub_count("stage=resolve file=" WEIGHTS), 1);

    expect_survived("expire size=2 times=2");
    expect(hub_count("status=403") > 0);
    expect(hub_fetched("") < file_size("pack/" WEIGHTS) * 11 / 10);

    set_timeout("0.1");
    expect_failed("expire size=0", 4, "network-error", "127.0.0.2");
}

TEST(a_broken_connection_resumes_where_it_stopped)
{
    publish_large_file();
    import_locally();
    set_timeout("1");
    static const char *const kinds[] = {"cut", "stall"};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        expect_survived(text("%s at=" MIDDLE " times=1", kinds[i]));
        expect_count(hub_count("first=" MIDDLE), 1);
        expect(hub_fetched("") < file_size("pack/" WEIGHTS) * 102 / 100);
    }
    /* A reset may lose what was on its way. */
    expect_survived("reset at=" MIDDLE " times=1; drop skip=2 times=1; silence skip=4 times=1");
    /* More breaks than there are retries, but each try brings some bytes. */
    expect_survived("cut size=150000");
}

TEST(a_rate_limit_is_waited_out)
{
    publish_llama(runnable_design("llama"));
    import_locally();
    static const char *const faults[] = {"rate-limit seconds=0 on=revision times=1",
                                         "retry-after seconds=1 file=" FIRST_SHARD " times=1"};
    for (size_t i = 0; i < COUNT(faults); i++) {
        expect_survived(faults[i]);
        const cJSON *refused = hub_requests("status=429")->child;
        const cJSON *again = hub_requests(text("path=%s status!=429", json_text(refused, "path")))->child;
        double wait = number_at(again, "time") - number_at(refused, "time");
        /* The second has a RateLimit of 299 s too, with requests to spare. */
        expect(wait >= 0.95 && wait < 200);
    }
}

TEST(a_lasting_failure_names_its_host)
{
    publish_large_file();
    set_timeout("0.1");
    static const char *const rows[][2] = {
        {"answer on=revision status=500", "Root=1-mock"},
        {"answer on=tree status=503 'text={\"error\": \"Down for repairs\"}'", "Down for repairs"},
        {"html on=revision status=200", "127.0.0.1"},
        {"html host=cdn on=content status=403", "127.0.0.2"},
        {"silence host=cdn", "127.0.0.2"},
        {"cut at=" MIDDLE, "127.0.0.2"},
        {"redirect-loop on=revision", "redirect"},
        {"redirect-loop", "redirect"},
        {"redirect-loop on=content host=cdn", "redirect"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        expect_lacks(expect_failed(rows[i][0], 4, "network-error", rows[i][1])->out, "<html>");
        expect(hub_count("") < 200);
    }
    setenv("HF_HUB_ETAG_TIMEOUT", "0.1", 1);
    expect_failed("silence on=revision", 4, "network-error", "127.0.0.1");
    setenv("HF_ENDPOINT", "http://127.0.0.1:0", 1);
    expect_refused(import_remote(REMOTE), 4, "network-error", "127.0.0.1");
}

TEST(an_answer_that_is_not_the_range_is_not_taken)
{
    publish_large_file();
    set_timeout("0.3");
    static const char *const faults[] = {"ignore-range",      "gzip",
                                         "wrong-range",       "wrong-total",
                                         "overlong size=9",   "html on=content status=200",
                                         "answer status=206", "answer status=416"};
    for (size_t i = 0; i < COUNT(faults); i++) {
        /* In the header, which is read first. */
        expect_failed(text("%s at=0", faults[i]), 4, "network-error", "127.0.0.2");
        if (i % 2 == 0)
            expect_failed(text("%s at=" MIDDLE, faults[i]), 4, "network-error", "127.0.0.2");
    }
}

TEST(a_listing_is_not_trusted)
{
    publish_llama(runnable_design("llama"));
    set_timeout("0.3");
    static const char *const names[] = {"../up.json", "/root.json",  "a/../../up.json", "a//b.json",
                                        ".",          "config.json", "config.json/x"};
    for (size_t i = 0; i < COUNT(names); i++) {
        set_faults(text("extra-entry name=%s", names[i]));
        expect(import_remote(REMOTE)->status != 0 && !exists(FOLDER));
        expect_count(hub_count("stage=resolve"), 0);
    }
    static const char *const answers[] = {
        "on=revision 'text={}'",
        "on=revision 'text={\"sha\": \"main\"}'",
        "on=tree 'text={}'",
        "on=tree 'text=[{\"type\": \"file\", \"path\": \"m.gguf\", \"size\": 9}]'",
        "on=tree 'text=[{\"type\": \"file\", \"path\": \"m.gguf\", \"size\": -1, \"oid\": \"" COMMIT "\"}]'",
        "on=tree 'text=[{\"type\": \"file\", \"path\": \"m.gguf\", \"size\": 9, \"oid\": \"" COMMIT
        "\", \"lfs\": {\"oid\": \"../../token\", \"size\": 9}}]'",
    };
    for (size_t i = 0; i < COUNT(answers); i++)
        expect_failed(text("answer status=200 %s", answers[i]), 4, "network-error", "");

    expect_failed("page-loop", 4, "network-error", "pages");
    expect(hub_count("stage=tree") <= 3);

    /* With no digest there is nothing to check the bytes against. */
    set_faults("asterisks");
    expect(import_remote(REMOTE)->status == 4 && !exists(FOLDER));
}

TEST(a_redirect_gets_no_token_and_no_other_scheme)
{
    const char *commit = publish_llama(runnable_design("llama"));
    set_timeout("0.3");
    const char *elsewhere = hub_command("url foreign")->valuestring;
    set_faults(
        text("answer on=resolve file=config.json status=302 to=%s/org/name/resolve/%s/config.json host=hub;"
             "answer on=revision status=307 to=%s/api/models/org/name host=hub",
             elsewhere, commit, elsewhere));
    packtool("measure", REMOTE);
    expect(hub_count("status=307") > 0);
    expect_count(hub_count("host!=hub token!="), 0);

    expect_failed(text("answer on=resolve file=config.json status=302 to=file://%s",
                       replaced(getenv("HF_HOME"), "hf-home", "pack/config.json")),
                  4, "network-error", "");
}

TEST(a_push_does_not_mix_two_models)
{
    const char *first = publish_llama(runnable_design("llama"));
    import_locally();
    flip_a_weight("pack/" FIRST_SHARD);
    flip_a_weight("pack/" SECOND_SHARD);
    const char *second = hub_publish(REPOSITORY, "pack", "refs=");
    expect_survived(text("push on=tree to=%s", second));
    expect_count(hub_count(text("stage!=revision revision!=%s", first)), 0);
    import_locally();
    expect_imported(import_remote(REMOTE));
}

static uint64_t offset_of(const char *path, const char *part)
{
    struct bytes bytes = read_file(path);
    const uint8_t *found = memmem(bytes.data, bytes.size, part, strlen(part));
    expect(found);
    return (uint64_t)(found - bytes.data);
}

TEST(a_flipped_bit_is_named_and_nothing_is_written)
{
    publish_large_file();
    expect_failed("flip at=" MIDDLE, 1, "origin-mismatch", WEIGHTS);
    expect_refused(remote("verify", REMOTE), 1, "origin-mismatch", WEIGHTS);
    expect_refused(remote("export", REMOTE, "--to=safetensors", "-o", FOLDER), 1, "origin-mismatch", WEIGHTS);
    write_text("old.pack", "old");
    expect_exit(remote("import", REMOTE, "-o", "old.pack", "--force"), 1);
    expect_text(read_text("old.pack"), "old");

    /* A config that differs from its Git id was damaged on its way, not edited. */
    publish_llama(runnable_design("llama"));
    expect_failed(text("flip file=config.json at=%" PRIu64, offset_of("pack/config.json", "160") + 2), 1,
                  "origin-mismatch", "config.json");
}

/* Flips the byte in its first fetch alone, then in its second, and so on for as long as it has one. */
static void flip_each_fetch(const char *file, uint64_t offset, const char *const *arguments,
                            const char *output)
{
    hub_clear();
    remove_outputs();
    remove_tree("right");
    expect_exit(finish_packtool(start_packtool(arguments, NULL)), 0);
    move_file(output, "right");
    for (unsigned fetch = 0;; fetch++) {
        set_faults(text("flip file=%s at=%" PRIu64 " skip=%u times=1", file, offset, fetch));
        remove_outputs();
        const struct command *run = check_discretion(HERE, finish_packtool(start_packtool(arguments, NULL)));
        if (run->status == 0)
            expect_same_files(output, "right");
        else
            expect(!exists(output) &&
                   (strstr(run->err, "origin-mismatch") || strstr(run->err, "source-changed")));
        if (hub_count("fault=flip") == 0) {
            expect(fetch > 0 && run->status == 0);
            return;
        }
    }
}

TEST(the_bytes_that_were_used_are_those_that_were_hashed)
{
    publish_large_file();
    /* The tensor "a" becomes "`", which only the digest tells. */
    flip_each_fetch(WEIGHTS, offset_of("pack/" WEIGHTS, "\"a\"") + 1,
                    ARGUMENTS("export", REMOTE, "--to=safetensors", "-o", FOLDER), FOLDER);
    flip_each_fetch(WEIGHTS, file_size("pack/" WEIGHTS) - 4, ARGUMENTS("import", REMOTE, "-o", FOLDER),
                    FOLDER);

    /* An export reads GPT-2's matrices again to transpose them, and a GGUF file's to find their types. */
    publish_llama(runnable_design("gpt2"));
    flip_each_fetch(SECOND_SHARD, file_size("pack/" SECOND_SHARD) / 8 * 4 + 2,
                    ARGUMENTS("export", REMOTE, "-o", GGUF), GGUF);
    publish_llama(wide_design());
    expect_exit(packtool("export", "pack", "--type=q8_0", "-o", "m.gguf"), 0);
    move_file("m.gguf", "quants/m.gguf");
    hub_publish(REPOSITORY, "quants", "");
    flip_each_fetch("m.gguf", file_size("quants/m.gguf") / 2,
                    ARGUMENTS("export", REMOTE, "--to=safetensors", "-o", FOLDER), FOLDER);
}

/* Importance is estimated before the pass, here from more weights than two threads keep in memory. */
TEST(both_fetches_of_a_quantiser_are_checked)
{
    struct design design = wide_design();
    design.layers = 48;
    publish_llama(design);
    const cJSON *tensor = json_at(packtool("measure", "pack", "--tensors", "--json")->json, "tensors")->child;
    while (!pt_equal(json_text(tensor, "name"), UP))
        tensor = tensor->next;
    for (unsigned fetch = 0; fetch < 2; fetch++) {
        set_faults(text("flip file=" FIRST_SHARD " at=%.0f skip=%u times=1",
                        number_at(tensor, "offset") + 200000, fetch));
        expect_refused(remote("export", REMOTE, "--type=q4_0", "--threads=2", "-o", GGUF), 4,
                       "source-changed", FIRST_SHARD);
    }
}

TEST(a_tokenizer_in_a_gguf_header_is_checked_too)
{
    struct design design = wide_design();
    publish_llama(design);
    expect_exit(packtool("export", "pack", "-o", "m.gguf"), 0);
    move_file("m.gguf", "words/m.gguf");
    hub_publish("org/words", "words", "");
    const char *const *arguments = ARGUMENTS("export", "pack", "--tokenizer=hf://org/words", "-o", GGUF);
    flip_each_fetch("m.gguf", offset_of("words/m.gguf", "<end>") + 1, arguments, GGUF);
}

TEST(a_signal_ends_a_stalled_run_and_leaves_nothing)
{
    publish_large_file();
    set_timeout("1000");
    set_faults("stall at=" MIDDLE);
    const char *before = list_files(".");
    struct command *run = start_packtool(ARGUMENTS("import", REMOTE, "-o", FOLDER), NULL);
    for (unsigned tries = 0; tries < 1000 && hub_count("fault=stall") == 0; tries++)
        usleep(20000);
    kill(run->pid, SIGINT);
    expect_exit(finish_packtool(run), 128 + SIGINT);
    expect_text(list_files("."), before);
}

TEST(tls_is_verified_and_never_given_up)
{
    publish_llama(runnable_design("llama"));
    import_locally();
    set_timeout("1");
    const char *certificate = replaced(getenv("HF_HOME"), "hf-home", "mock.pem");
    setenv("HF_ENDPOINT", hub_command("certify '%s'", certificate)->valuestring, 1);
    expect_refused(import_remote(REMOTE), 4, "network-error", "certificate");
    expect_count(hub_count(""), 0);

    setenv("SSL_CERT_FILE", certificate, 1);
    expect_imported(import_remote(REMOTE));
    expect_failed("plain-http", 4, "network-error", "");
    expect_count(hub_count("host=cdn"), 0);

    hub_clear();
    unsetenv("no_proxy");
    unsetenv("NO_PROXY");
    expect_imported(import_remote(REMOTE));
    expect(hub_count("method=CONNECT") >= 2);
    expect_count(hub_count("method=CONNECT token!=") + hub_count("proxied=False"), 0);
    unsetenv("SSL_CERT_FILE");
}

RUN(CASE(what_the_hub_may_do_changes_nothing), CASE(signed_urls_are_used_as_they_were_given),
    CASE(a_broken_connection_resumes_where_it_stopped), CASE(a_rate_limit_is_waited_out),
    CASE(a_lasting_failure_names_its_host), CASE(an_answer_that_is_not_the_range_is_not_taken),
    CASE(a_listing_is_not_trusted), CASE(a_redirect_gets_no_token_and_no_other_scheme),
    CASE(a_push_does_not_mix_two_models), CASE(a_flipped_bit_is_named_and_nothing_is_written),
    CASE(the_bytes_that_were_used_are_those_that_were_hashed), CASE(both_fetches_of_a_quantiser_are_checked),
    CASE(a_tokenizer_in_a_gguf_header_is_checked_too), CASE(a_signal_ends_a_stalled_run_and_leaves_nothing),
    CASE(tls_is_verified_and_never_given_up))
