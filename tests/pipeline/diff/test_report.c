/* diff's text report. */
#include <stdlib.h>

#include "tests/pipeline/diff/fixtures.h"

static void use_ascii(void)
{
    setenv("LC_ALL", "C", 1);
}

static void use_narrow_ascii(void)
{
    use_ascii();
    unsetenv("COLUMNS");
}

static void use_utf8(void)
{
    setenv("LC_ALL", "C.UTF-8", 1);
}

static struct command *report(void (*prepare)(void))
{
    return finish_packtool(start_packtool(ARGUMENTS("diff", "a", "b", "-v"), prepare));
}

/* Layer n is off by n sixteenths of `step`. */
static void add_layers(struct model *a, struct model *b, const char *stack, unsigned count, float step)
{
    for (unsigned layer = 0; layer < count; layer++) {
        for (unsigned i = 0; i < 2; i++) {
            const char *name = text("%s.%u.w%u", stack, layer, i);
            add_floats(a, name, 16);
            add_floats(b, name, 16 + (float)(layer * i) * step);
        }
    }
}

TEST(the_chart_has_a_column_for_each_layer)
{
    struct model a = {0};
    struct model b = {0};
    add_layers(&a, &b, "net.layers", 7, 1);
    remove_tensor(&b, "net.layers.6.w0");
    write_both(&a, &b);
    struct command *command = expect_exit(report(use_ascii), 1);
    expect_contains(command->out, "Worst relative RMS in each of net.layers.*\n"
                                  "    0.312 |                    #   !\n"
                                  "          |                #   #   !\n"
                                  "          |            #   #   #   !\n"
                                  "          |        #   #   #   #   !\n"
                                  "        0 |    #   #   #   #   #   !\n"
                                  "           0   1   2   3   4   5   6\n");
    expect_contains(command->out,
                    "  net.layers.6.w1                                    0.375         6   1.0000000\n"
                    "  net.layers.5.w1 ");
    expect_contains(command->out, "different: 7 of 14 tensors do not match\n");
    expect_contains(command->err, "relative RMS of 0.375; 5 more fail");
    expect_contains(report(use_utf8)->out, "0 |    \u2588   \u2588");
    expect_text(expect_exit(packtool("diff", "a", "b", "--quiet"), 1)->out, "");
    expect_json(
        diff_json("a", "b"), "diff.layers.2",
        "{\"stack\":\"net.layers\",\"layer\":2,\"worst\":\"net.layers.2.w1\",\"relative_rms\":0.125}");
}

TEST(no_tolerance_is_advised_for_more_than_rounding_gives)
{
    for (int is_huge = 0; is_huge < 2; is_huge++) {
        struct model a = {0};
        struct model b = {0};
        add_layers(&a, &b, "net.layers", 2, is_huge ? 99 : 1);
        write_both(&a, &b);
        expect_contains(report(use_ascii)->err, is_huge ? "No rounding gives" : "allow it with --tolerance");
    }
}

TEST(alike_packs_have_no_chart)
{
    struct model a = {0};
    struct model b = {0};
    add_layers(&a, &b, "net.layers", 3, 0);
    write_both(&a, &b);
    const char *out = expect_exit(report(use_ascii), 0)->out;
    expect_lacks(out, "Worst");
    expect_contains(out, "ok: every tensor is identical\n");
}

TEST(everything_fits_80_columns_and_is_escaped)
{
    static const unsigned counts[] = {16, 17, 32, 33, 64, 65, 1001};
    for (size_t i = 0; i < COUNT(counts); i++) {
        name_row("%u layers", counts[i]);
        struct model a = {0};
        struct model b = {0};
        add_layers(&a, &b, text("%s\\u001b", repeated("long", 30)), counts[i], 1e-4F);
        set_config(&a, repeated("key", 40), text("\"\\u009b%s\"", repeated("value", 40)));
        set_config(&b, repeated("key", 40), text("[%s1]", repeated("1,", 40)));
        write_both(&a, &b);
        char *out = text("%s", expect_exit(report(use_narrow_ascii), 1)->out);
        expect_contains(out, "longlong\\x1B.*\n");
        expect_contains(out, "keykey \"\\xC2\\x9Bvaluevalue");
        expect_lacks(out, "\033");
        expect_count(strstr(out, "layers to a column") != NULL, counts[i] > 64);
        while (out) {
            const char *line = strsep(&out, "\n");
            /* A name that is longer than a line stays whole. */
            if (strlen(line) > 80 && strchr(line + strspn(line, " "), ' '))
                fail_at(HERE, "a line is too long: %s", line);
        }
    }
}

RUN(CASE(no_tolerance_is_advised_for_more_than_rounding_gives), CASE(the_chart_has_a_column_for_each_layer),
    CASE(alike_packs_have_no_chart), CASE(everything_fits_80_columns_and_is_escaped))
