/* Outputs appear whole or not at all, and never at an input's cost. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/command.h"
#include "tests/support/families.h"
#include "tests/support/safetensors.h"

#define INPUTS "p/config.json p/model.safetensors p.pack"

/* The pack "p" and its container. */
static void write_inputs(void)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    write_pack("p", &model, 1);
    expect_exit(packtool("import", "p", "-o", "p.pack"), 0);
}

static void expect_error(struct command *command, const char *code, const char *says)
{
    expect_contains(expect_exit(command, 4)->err, text("error[%s]", code));
    expect_contains(command->err, says);
}

TEST(an_existing_file_needs_force)
{
    write_inputs();
    write_text("out", "old");
    expect_error(packtool("import", "p", "-o", "out"), "output-exists", "out: already exists");
    expect_error(packtool("dump", "p", "model.norm.weight", "-o", "out"), "output-exists",
                 "out: already exists");
    expect_text(read_text("out"), "old");
    expect_exit(packtool("import", "p", "-o", "out", "--force", "--threads", "3"), 0);
    expect_same_files("out", "p.pack");
    expect_text(list_files("."), "out " INPUTS);
}

TEST(a_folder_that_is_not_empty_needs_force_and_keeps_its_other_files)
{
    write_inputs();
    make_folder("out");
    expect_exit(packtool("restore", "p.pack", "-o", "out"), 0);
    expect_same_files("out", "p");
    write_text("out/config.json", "old");
    write_text("out/mine", "mine");
    expect_error(packtool("restore", "p.pack", "-o", "out"), "output-exists", "not empty");
    expect_text(read_text("out/config.json"), "old");
    expect_exit(packtool("restore", "p.pack", "-o", "out", "--force"), 0);
    write_text("p/mine", "mine");
    expect_same_files("out", "p");
}

TEST(the_old_output_outlives_a_failure)
{
    write_inputs();
    write_text("file", "old");
    write_text("folder/config.json", "old");
    flip_bits("p.pack", load_number(read_file("p.pack").data, 8) + 8, 1); /* in the embedding */
    expect_contains(expect_exit(packtool("import", "p.pack", "-o", "file", "--force"), 1)->out,
                    "nothing was written");
    expect_exit(packtool("dump", "p.pack", "model.embed_tokens.weight", "-o", "file", "--force"), 1);
    expect_exit(packtool("restore", "p.pack", "-o", "folder", "--force"), 1);
    expect_text(list_files("."), "file folder/config.json " INPUTS);
    expect_text(read_text("file"), "old");
    expect_text(read_text("folder/config.json"), "old");
}

TEST(an_input_is_never_replaced)
{
    write_inputs();
    struct bytes container = read_file("p.pack");
    make_link("p/model.safetensors", "soft");
    expect(link("p/config.json", "hard") == 0);
    static const char *const names[] = {"p/model.safetensors", "p/../p/config.json", "soft", "hard"};
    for (size_t i = 0; i < COUNT(names); i++)
        expect_error(packtool("import", "p", "-o", names[i], "--force"), "bad-output", "is an input");
    expect_error(packtool("import", "p.pack", "-o", "p.pack", "--force"), "bad-output", "is an input");
    expect_error(packtool("dump", "p.pack", "model.norm.weight", "-o", "p.pack", "--force"), "bad-output",
                 "is an input");
    move_file("p.pack", "q/model.safetensors");
    expect_error(packtool("restore", "q/model.safetensors", "-o", "q", "--force"), "bad-output",
                 "is an input");
    expect_bytes(read_file("q/model.safetensors"), container);
    expect_exit(packtool("restore", "q/model.safetensors", "-o", "again"), 0);
    expect_same_files("again", "p");
}

TEST(outputs_of_the_wrong_kind)
{
    write_inputs();
    expect(mkfifo("pipe", 0600) == 0);
    expect_error(packtool("import", "p.pack", "-o", "p", "--force"), "bad-output", "is a folder");
    expect_error(packtool("import", "p", "-o", "new/"), "bad-output", "names a folder");
    expect_error(packtool("import", "p", "-o", "pipe", "--force"), "bad-output", "pipe or socket");
    expect_error(packtool("restore", "p.pack", "-o", "p/config.json", "--force"), "bad-output", "is a file");
    expect_error(packtool("import", "p", "-o", "absent/out"), "io-error", "absent/out: cannot create");
    expect_error(packtool("restore", "p.pack", "-o", "absent/out"), "io-error", "absent/out: cannot create");
    expect_text(list_files("."), INPUTS " pipe");
}

static rlim_t size_limit;

static void limit_file_size(void)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){size_limit, size_limit});
}

TEST(a_failed_write_leaves_nothing)
{
    write_inputs();
    const struct {
        const char *const *arguments;
        uint64_t limit;
    } rows[] = {
        {ARGUMENTS("import", "p", "-o", "out"), 3000},
        {ARGUMENTS("import", "p", "-o", "out"), file_size("p.pack") / 2},
        {ARGUMENTS("import", "p", "-o", "out"), file_size("p.pack") - 300},
        {ARGUMENTS("import", "p", "-o", "out"), file_size("p.pack") - 1},
        {ARGUMENTS("restore", "p.pack", "-o", "out"), file_size("p/model.safetensors") - 1},
        {ARGUMENTS("dump", "p", "lm_head.weight", "-o", "out"), 3000},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        size_limit = rows[i].limit;
        expect_error(finish_packtool(start_packtool(rows[i].arguments, limit_file_size)), "io-error",
                     "File too large");
        expect_text(list_files("."), INPUTS);
    }
}

/* A background job inherits SIGINT as ignored. */
static void heed_signals(void)
{
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
}

static bool is_writing(pid_t pid)
{
    bool found = false;
    for (int fd = 3; fd < 32 && !found; fd++) {
        char target[4096] = "";
        found = readlink(text("/proc/%d/fd/%d", (int)pid, fd), target, sizeof target - 1) > 0 &&
                strstr(target, "/out/");
    }
    return found;
}

TEST(a_signal_leaves_nothing_and_ends_the_process)
{
    if (!exists("/proc/self/fd")) {
        print_message("# /proc is not mounted\n");
        skip();
    }
    /* Sparse, and far more than can be imported before the signal arrives. */
    struct model model = {.hollow = true};
    add_tensor(&model, "w", "F16", SHAPE(40000, 50000));
    write_pack("p", &model, 1);
    make_folder("out");
    static const int signals[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT(signals); i++) {
        struct command *command =
            start_packtool(ARGUMENTS("import", "p", "-o", "out/p.pack", "--json"), heed_signals);
        siginfo_t ended = {0};
        while (!is_writing(command->pid) &&
               waitid(P_PID, (id_t)command->pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && !ended.si_pid)
            usleep(1000);
        kill(command->pid, signals[i]);
        expect_json(expect_exit(finish_packtool(command), 128 + signals[i]), "verdict", "error");
        expect_contains(command->out, "\"code\":\"interrupted\"");
        expect_text(list_files("out"), "");
    }
}

TEST(a_container_in_the_folder_is_no_stale_model)
{
    write_inputs();
    move_file("p.pack", "out/model.safetensors.pack");
    expect_exit(packtool("restore", "out/model.safetensors.pack", "-o", "out", "--force"), 0);
    write_text("out/model-00009-of-00009.safetensors", "old");
    expect_exit(packtool("restore", "out/model.safetensors.pack", "-o", "out", "--force"), 0);
    expect_text(list_files("out"), "config.json model.safetensors model.safetensors.pack");
    write_text("out/adapter_config.json", "{}");
    expect_error(packtool("restore", "out/model.safetensors.pack", "-o", "out", "--force"), "bad-output",
                 "adapter_config.json");
}

RUN(CASE(an_existing_file_needs_force),
    CASE(a_folder_that_is_not_empty_needs_force_and_keeps_its_other_files),
    CASE(the_old_output_outlives_a_failure), CASE(an_input_is_never_replaced),
    CASE(outputs_of_the_wrong_kind), CASE(a_failed_write_leaves_nothing),
    CASE(a_signal_leaves_nothing_and_ends_the_process), CASE(a_container_in_the_folder_is_no_stale_model))
