/* golden's vector files, as --input and as --check. */
#include "pipeline/vectors/vectors.h"
#include "tests/fuzz/entry.h"

#define PACK "pack/model.safetensors"

/* A few bytes of metadata may ask for hours of honest work. */
static bool is_brief(void *context, uint64_t done, uint64_t total)
{
    (void)context, (void)done;
    return total <= 64 * PT_KIB;
}

static bool make_vectors(struct pt_vector_request request)
{
    struct opened *opened = open_pack(PACK);
    opened->run.progress = is_brief;
    if (!opened->ok || !judge(pt_check_vector_request(&request, &opened->findings), opened))
        return false;
    struct pt_vectors vectors;
    judge(pt_make_vectors(&opened->pack, &opened->run, request, &vectors), opened);
    bool complete = vectors.complete;
    pt_vectors_free(&vectors);
    return complete;
}

static void save_vectors(const struct model *model, struct pt_vector_request request)
{
    static const char *const roles[] = {"input", "check"};
    request.output = "vectors";
    request.length = (struct pt_given_count){true, 2};
    for (size_t i = 0; i < COUNT(roles); i++) {
        struct bytes seed = {0};
        put_model(&seed, model);
        write_input("pack", seed.data, seed.size);
        if (!make_vectors(request))
            die("cannot make the vectors of %s", request.operation);
        struct bytes file = read_file("vectors");
        uint64_t length = load_number(file.data, 8);
        put_text(&seed, "operation", request.operation);
        put_header(&seed, roles[i], text("%.*s", (int)length, (char *)file.data + 8));
        put_bytes(&seed, roles[i], 8 + length, copy_bytes(file.data + 8 + length, file.size - 8 - length));
        save_seed(seed);
    }
}

void write_seeds(void)
{
    struct model model = {0};
    add_tensor(&model, "m.weight", "BF16", SHAPE(3, 8));
    add_tensor(&model, "m.bias", "F32", SHAPE(3));
    add_tensor(&model, "experts", "F16", SHAPE(2, 3, 4));
    save_vectors(&model, (struct pt_vector_request){"linear", .tensor = "m.weight"});
    save_vectors(&model, (struct pt_vector_request){"linear", .tensor = "experts", .expert = {true, 1},
                                                    .precision = "bf16"});
    save_vectors(&model, (struct pt_vector_request){"fp8-ds-mla", .page_entries = {true, 2}});
}

bool run_entry(void)
{
    return is_file("pack/operation") && is_file(PACK) &&
           make_vectors((struct pt_vector_request){read_text("pack/operation"),
                                                   .output = exists("pack/check") ? NULL : "vectors",
                                                   .input = exists("pack/input") ? "pack/input" : NULL,
                                                   .check = exists("pack/check") ? "pack/check" : NULL});
}
