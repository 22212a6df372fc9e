/* Each byte is read once, and the digest that is fed from those reads sees every one of them. */
#include "tests/base/archive/builder.h"
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/pipeline/open/downloads.h"
#include "tests/support/reads.h"

static struct outcome *verify_on(const char *path, unsigned threads, const char *allow)
{
    bytes_read = 0;
    return run_job((struct job){VERIFY, path, .run.threads = threads, .allow = allow});
}

static void expect_read_once(const char *path, const char *allow, double at_most)
{
    for (unsigned threads = 1; threads <= 7; threads += 3) {
        const struct outcome *outcome = verify_on(path, threads, allow);
        double times = (double)bytes_read / (double)pt_file_map_bytes(&outcome->pack.map);
        name_row("%s on %u threads is read %.3f times", path, threads, times);
        expect(pt_findings_ok(&outcome->findings) && times >= 1 && times <= at_most);
    }
}

/* Tensors of many blocks and of a part of one. */
static struct model uneven_model(void)
{
    struct model model = {0};
    add_tensor(&model, "a", "F16", SHAPE(1409, 1013));
    add_tensor(&model, "b", "F32", SHAPE(7));
    add_tensor(&model, "c", "BF16", SHAPE(2311, 1201));
    add_tensor(&model, "d", "F32", SHAPE(0, 3));
    add_tensor(&model, "e", "F32", SHAPE(307, 211));
    return model;
}

TEST(a_download_with_a_record)
{
    struct model model = uneven_model();
    for (size_t shards = 1; shards <= 3; shards += 2) {
        const char *folder = text("p%zu", shards);
        write_pack(folder, &model, shards);
        write_text(text("%s/tokenizer.json", folder), text("{\"a\": \"%s\"}", repeated("b", 400000)));
        record_local_dir(folder);
        expect_read_once(folder, NULL, 1.01);
        expect_contains(origins_of(expect_clean(verify(folder))), "tokenizer.json=matched");
    }
}

TEST(a_flip_in_any_block_is_seen)
{
    struct model model = uneven_model();
    write_pack("p", &model, 1);
    record_local_dir("p");
    for (uint64_t at = 1000, threads = 1; at < file_size("p/" WEIGHTS);
         at += 800000, threads = threads % 4 + 1) {
        name_row("byte %d", (int)at);
        flip_bits("p/" WEIGHTS, at, 1);
        expect_finding(verify_on("p", (unsigned)threads, NULL), "origin-mismatch", sha256_of("p/" WEIGHTS));
        flip_bits("p/" WEIGHTS, at, 1);
    }
}

TEST(bytes_that_no_tensor_holds_are_hashed_too)
{
    struct model model = uneven_model();
    const char *long_metadata = text("\"__metadata__\":{\"a\":\"%s\",", repeated("b", 3500000));
    write_safetensors_with_header(
        "p/" WEIGHTS, replaced(safetensors_header(&model), "\"__metadata__\":{", long_metadata), &model);
    record_local_dir("p");
    expect_text(origins_of(expect_clean(verify_on("p", 3, NULL))), WEIGHTS "=matched");
    flip_bits("p/" WEIGHTS, 2000000, 1);
    expect_codes(verify_on("p", 3, NULL), "origin-mismatch");
}

/* Each slab takes a little of every stored row. The scales and zero points lie elsewhere, and are read twice.
 */
TEST(codes_that_are_stored_by_columns)
{
    struct affine layer = random_affine("layer", (struct affine){2304, 4096, 128, .bits = 8});
    struct model model = {0};
    add_gptq(&model, "model.proj", &layer, 2);
    set_config(&model, "quantization_config", gptq_config(&layer, 2));
    write_pack("p", &model, 1);
    record_local_dir("p");
    expect_read_once("p", "odd-codes", 1.05);
    expect_contains(origins_of(verify_on("p", 2, "odd-codes")), WEIGHTS "=matched");
}

TEST(a_zip_s_crc)
{
    struct model model = uneven_model();
    write_pack("p", &model, 1);
    struct members members = {0};
    add_folder(&members, "p", "");
    write_file("p.zip", build_archive(ZIP_STORED, &members));
    expect_read_once("p.zip", NULL, 1.05);
    flip_bits("p.zip", 5000000, 1);
    expect_finding(verify_on("p.zip", 2, NULL), "bad-archive", "CRC-32");
}

RUN(CASE(a_download_with_a_record), CASE(a_flip_in_any_block_is_seen),
    CASE(bytes_that_no_tensor_holds_are_hashed_too), CASE(codes_that_are_stored_by_columns),
    CASE(a_zip_s_crc))
