/* In the ordinary suite, an entry runs its seeds: one that is refused would leave the fuzzer at the door. */
#include "tests/fuzz/harness.h"
#include "tests/support/test.h"

static unsigned seeds, refused;

static void run_seed(unsigned number, struct bytes seed)
{
    seeds++;
    if (run_input(seed.data, seed.size, true))
        return;
    print_error("seed %u was refused\n", number);
    refused++;
}

TEST(every_seed_is_accepted)
{
    for_each_seed(run_seed);
    expect(seeds > 0);
    expect_count(refused, 0);
}

RUN(CASE(every_seed_is_accepted))
