#include "tests/formats/pytorch/fixture.h"

struct model small_model(void)
{
    struct model model = {0};
    add_tensor(&model, "a.weight", "F16", SHAPE(3, 5));
    add_tensor(&model, "a.bias", "F32", SHAPE(7));
    add_tensor(&model, "count", "I64", SCALAR);
    return model;
}

void write_model(const char *path, struct model model)
{
    struct torch torch = torch_of(&model);
    write_torch_zip(path, &torch);
}

const char *id_as_safetensors(struct model model)
{
    write_pack("twin", &model, 1);
    return content_id(verify("twin"));
}

size_t find_in_file(const char *path, const void *bytes, size_t size)
{
    struct bytes file = read_file(path);
    const uint8_t *found = memmem(file.data, file.size, bytes, size);
    expect(found);
    return (size_t)(found - file.data);
}

void expect_only(struct outcome *outcome, const char *code, const char *words)
{
    expect_codes(outcome, code);
    if (*code)
        expect_finding(outcome, code, words);
}
