/* --shard I/N. GNU parallel runs the shards in tests/interop/test_batch.py. */
#include "tests/cli/batch/fixture.h"

static struct command *share(const char *operand, const char *shard)
{
    return expect_exit(batch(operand, "--dry-run", "--shard", shard), 0);
}

TEST(shares_follow_size_and_not_order_or_place)
{
    /* Dealt in turn, the first shard would get 9 + 4 + 2; by size each of the two gets 12. */
    static const unsigned thousands[] = {9, 1, 4, 3, 2, 5};
    for (size_t i = 0; i < COUNT(thousands); i++)
        write_plain(text("in/%c", (int)('a' + i)), 1000 * (uint64_t)thousands[i]);
    expect_packs(share("in", "1/2"), "name", "a d");
    expect_packs(share("in", "2/2"), "name", "b c e f");
    expect_packs(share("in", "1/1"), "name", "a b c d e f");
    const char *partition = json_text(share("in", "1/2")->json, "shard.partition");

    move_file("in", "moved");
    write_text("list", "moved/f\nmoved/d\nmoved/b\nmoved/a\nmoved/e\nmoved/c\n");
    expect_packs(share("list", "1/2"), "name", "a d");
    expect_json(share("list", "2/2"), "shard",
                text("{\"index\":2,\"count\":2,\"partition\":\"%s\"}", partition));
    write_plain("moved/b", 20000);
    expect_lacks(share("list", "2/2")->out, partition);
}

TEST(equal_packs_and_missing_ones_are_spread_too)
{
    for (int i = 0; i < 4; i++)
        write_plain(text("in/%c", 'a' + i), 10);
    expect_packs(share("in", "1/3"), "name", "a d");
    expect_packs(share("in", "3/3"), "name", "c");
    write_text("list", "x\ny\nz");
    expect_packs(expect_exit(batch("list", "-o", "out", "--shard", "2/3"), 4), "name", "y");
}

TEST(a_shard_with_no_pack_succeeds)
{
    write_plain("in/a", 10);
    expect_actions(batch("in", "-o", "out", "--shard", "10000/10000", "--junit", "j.xml"), 0, "");
    expect_contains(read_text("j.xml"), "tests=\"0\"");
}

TEST(shards_at_once_give_what_one_run_gives)
{
    enum { SHARDS = 6 };
    struct bytes list = {0};
    for (unsigned i = 0; i < 9; i++) {
        write_plain(text("%u/m", i), 100 + i);
        add_text(&list, "%u/m\n", i);
    }
    write_file("list", list);
    expect_exit(batch("list", "-o", "whole", "--lock", "whole.lock"), 0);
    for (int updating = 0; updating < 2; updating++) {
        remove_tree("lock");
        struct command *shards[SHARDS];
        for (int i = 0; i < SHARDS; i++)
            shards[i] =
                start_packtool(ARGUMENTS("batch", "list", "-o", "out", "--lock", "lock", "--shard",
                                         text("%d/%d", i + 1, SHARDS), updating ? "--update-lock" : NULL),
                               NULL);
        for (int i = 0; i < SHARDS; i++)
            expect_text(expect_exit(finish_packtool(shards[i]), 0)->err, "");
        expect_same_files("lock", "whole.lock");
    }
    remove_tree("out/.packtool-batch");
    remove_tree("whole/.packtool-batch");
    expect_same_files("out", "whole");
}

RUN(CASE(shares_follow_size_and_not_order_or_place), CASE(equal_packs_and_missing_ones_are_spread_too),
    CASE(a_shard_with_no_pack_succeeds), CASE(shards_at_once_give_what_one_run_gives))
