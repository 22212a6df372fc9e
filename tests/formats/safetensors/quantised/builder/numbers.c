#include "tests/formats/safetensors/quantised/builder/numbers.h"

#include <math.h>

struct weights new_weights(struct shape shape)
{
    return (struct weights){shape, scratch_alloc(shape_elements(shape) * sizeof(float))};
}

static void paste(struct weights to, uint64_t first, struct weights from, uint64_t rows, uint64_t columns)
{
    for (uint64_t row = 0; row < rows; row++)
        memcpy(to.values + first + row * to.shape.dims[1], from.values + row * from.shape.dims[1],
               columns * sizeof(float));
}

struct weights corner_of(struct weights matrix, uint64_t rows, uint64_t columns)
{
    struct weights corner = new_weights(SHAPE(rows, columns));
    paste(corner, 0, matrix, rows, columns);
    return corner;
}

struct weights joined(struct weights first, struct weights second, unsigned axis)
{
    struct shape shape = first.shape;
    shape.dims[axis] += second.shape.dims[axis];
    struct weights both = new_weights(shape);
    paste(both, 0, first, first.shape.dims[0], first.shape.dims[1]);
    paste(both, axis == 0 ? shape_elements(first.shape) : first.shape.dims[1], second, second.shape.dims[0],
          second.shape.dims[1]);
    return both;
}

void store_number(uint8_t *at, unsigned width, uint64_t value)
{
    for (unsigned i = 0; i < width; i++)
        at[i] = (uint8_t)(value >> 8 * i);
}

static const struct float_form {
    const char *type;
    int exponent_bits, mantissa_bits;
} float_forms[] = {{"F32", 8, 23},    {"F16", 5, 10},    {"BF16", 8, 7},
                   {"F8_E5M2", 5, 2}, {"F8_E4M3", 4, 3}, {"F4", 2, 1}};

static struct float_form form_of(const char *type)
{
    for (size_t i = 0; i < COUNT(float_forms); i++) {
        if (same(float_forms[i].type, type))
            return float_forms[i];
    }
    die("%s is not a float with a sign and a mantissa", type);
}

static int bias_of(struct float_form form)
{
    return (1 << (form.exponent_bits - 1)) - 1;
}

static float float_from(struct float_form form, uint64_t code)
{
    uint64_t one = (uint64_t)1 << form.mantissa_bits, mantissa = code % one;
    int exponent = (int)(code / one % (1U << form.exponent_bits));
    float magnitude = ldexpf((float)(exponent ? one + mantissa : mantissa),
                             (exponent ? exponent : 1) - bias_of(form) - form.mantissa_bits);
    return code / one >> form.exponent_bits ? -magnitude : magnitude;
}

float *floats_of(const struct tensor *tensor)
{
    const struct type *type = tensor->type;
    uint64_t count = shape_elements(tensor->shape);
    float *values = scratch_alloc(count * sizeof *values);
    bool integer = same(type->name, "I8");
    if (integer || same(type->name, "F8_E8M0")) {
        for (uint64_t i = 0; i < count; i++)
            values[i] = integer ? (float)(int8_t)tensor->data[i] : ldexpf(1, tensor->data[i] - 127);
        return values;
    }
    struct float_form form = form_of(type->name);
    for (uint64_t i = 0; i < count; i++)
        values[i] =
            float_from(form, type->block_elements == 2
                                 ? tensor->data[i / 2] >> 4 * (i % 2) & 15U
                                 : load_number(tensor->data + i * type->block_bytes, type->block_bytes));
    return values;
}

float rounded_to(const char *type, float value)
{
    struct float_form form = form_of(type);
    int exponent = 0, lowest = 1 - bias_of(form);
    frexpf(value, &exponent);
    double unit = ldexp(1, (exponent - 1 > lowest ? exponent - 1 : lowest) - form.mantissa_bits);
    return (float)(nearbyint(value / unit) * unit);
}

struct tensor random_tensor(const char *seed, const char *type, struct shape shape)
{
    struct model model = {0};
    bool e4m3 = same(type, "F8_E4M3"), e5m2 = same(type, "F8_E5M2"), e8m0 = same(type, "F8_E8M0");
    struct tensor tensor = *add_tensor(&model, seed, e4m3 || e5m2 || e8m0 ? "U8" : type, shape);
    tensor.type = find_type(type);
    for (uint8_t *byte = tensor.data; (e4m3 || e5m2 || e8m0) && byte < tensor.data + tensor.size; byte++) {
        if (e8m0)
            *byte = 116 + *byte % 9;
        else if (e4m3 ? (*byte & 0x7F) == 0x7F : (*byte & 0x7C) == 0x7C)
            *byte ^= 0x10;
    }
    return tensor;
}

struct tensor *add_part(struct model *model, const char *module, const char *suffix, const char *type,
                        struct shape shape)
{
    const struct type *found = find_type(type);
    uint64_t size = shape_elements(shape) / found->block_elements * found->block_bytes;
    return append_tensor(
        model, (struct tensor){text("%s.%s", module, suffix), found, shape, scratch_alloc(size), size});
}

struct tensor *add_copy(struct model *model, const char *module, const char *suffix, const char *type,
                        struct shape shape, const void *data)
{
    struct tensor *part = add_part(model, module, suffix, type, shape);
    memcpy(part->data, data, part->size);
    return part;
}
