#include "tests/pipeline/export/quantising.h"

#include <math.h>

struct design wide_design(void)
{
    struct design design = tiny_design("llama");
    design.width = 256;
    design.mlp_width = 512;
    design.head_size = 16;
    design.layers = 2;
    return design;
}

struct model write_wide_model(void)
{
    struct design design = wide_design();
    struct model model = build_model(&design);
    write_model(&model);
    return model;
}

float *f32_values(const struct model *model, const char *name)
{
    return (void *)find_tensor(model, name)->data;
}

const char *reported(const struct command *command, const char *tensor, const char *key)
{
    for (const cJSON *each = json_at(command->json, "export.tensors")->child; each; each = each->next) {
        if (pt_equal(json_text(each, "name"), tensor))
            return json_at(each, key) ? json_text(each, key) : NULL;
    }
    fail_at(HERE, "the plan has no %s", tensor);
}

double reported_number(const struct command *command, const char *tensor, const char *key)
{
    const char *number = reported(command, tensor, key);
    expect(number);
    return strtod(number, NULL);
}

struct bytes quantised(struct bytes values, enum pt_type type, const float *columns, size_t column_count,
                       bool favours_large)
{
    struct pt_encoders encoders;
    struct pt_decoders decoders;
    pt_encoders_init(&encoders, pt_cpu_best_level());
    pt_decoders_init(&decoders, pt_cpu_best_level());
    size_t count = values.size / sizeof(float);
    size_t blocks = count / pt_type_info(type)->block_elements;
    float *importance = columns ? scratch_alloc(values.size) : NULL;
    for (size_t i = 0; columns && i < count; i++)
        importance[i] = columns[i % column_count];
    uint8_t *encoded = scratch_alloc(values.size);
    expect(encoders.search[type]((const void *)values.data, (struct pt_emphasis){importance, favours_large},
                                 encoded, blocks));
    struct bytes decoded = copy_bytes(NULL, values.size);
    decoders.decode[type](encoded, (void *)decoded.data, blocks);
    return decoded;
}

double error_between(struct bytes a, struct bytes b, const float *columns, size_t column_count)
{
    const float *before = (const void *)a.data;
    const float *after = (const void *)b.data;
    double error = 0;
    double signal = 0;
    expect_count(a.size, b.size);
    for (size_t i = 0; i < a.size / sizeof(float); i++) {
        double weight = columns ? (double)columns[i % column_count] : 1;
        error += weight * pow((double)before[i] - (double)after[i], 2);
        signal += weight * pow((double)before[i], 2);
    }
    return sqrt(error / signal);
}
