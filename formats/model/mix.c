/* --size and --bits. Small losses add up: the KL divergence is about the sum, over the matrices, of a factor
 * for the role times the relative squared error. So each matrix starts in its smallest type, and the upgrades
 * that gain the most for each byte are taken while they fit. The search heeds importance, but the errors
 * are not weighted by it: a few columns would then hide the rest. docs/quality.md has the measurements. */
#include <inttypes.h>
#include <math.h>

#include "formats/model/samples.h"

enum { ALIGNMENT = 32, MOST_CHOICES = 12 };

/* Smallest first. F16 could overflow on a value outside the sample. */
static const enum pt_type for_long_rows[] = {PT_Q2_K, PT_IQ3_XXS, PT_Q3_K, PT_IQ3_S, PT_IQ4_XS,    PT_Q4_K,
                                             PT_Q5_K, PT_Q6_K,    PT_Q8_0, PT_BF16,  PT_TYPE_COUNT};
static const enum pt_type for_short_rows[] = {PT_IQ4_NL, PT_Q4_1, PT_Q5_0,      PT_Q5_1,
                                              PT_Q8_0,   PT_BF16, PT_TYPE_COUNT};

/* The types that one target may have, smallest first. The last is the one that it had before the mix. */
struct choices {
    size_t count, chosen;
    enum pt_type types[MOST_CHOICES];
    uint64_t bytes[MOST_CHOICES];
    double losses[MOST_CHOICES];
};

struct upgrade {
    struct choices *of;
    size_t to;
    double gain; /* for each byte */
};

struct mixer {
    struct pt_plan *plan;
    struct choices *choices; /* by target */
    uint64_t layers;         /* without MTP blocks */
};

static uint64_t most_bytes(const struct pt_plan *plan)
{
    return plan->options.size
               ? plan->options.size
               : (uint64_t)fmin(plan->options.bits * (double)pt_plan_weights(plan) / 8, 0x1p62);
}

/* The head and the embedding stand once against the matrices of all the layers. The first and the last MLP
 * meet the largest inputs. */
static double sensitivity(const struct mixer *mixer, const struct pt_target *target)
{
    static const double factors[PT_MATRIX_ROLE_COUNT] = {
        [PT_MATRIX_OTHER] = 4.5, [PT_MATRIX_EIGHT_BIT] = 4.5, [PT_MATRIX_EMBEDDING] = 0.5,
        [PT_MATRIX_OUTPUT] = 24, [PT_MATRIX_QUERY] = 0.7,     [PT_MATRIX_KEY] = 1,
        [PT_MATRIX_VALUE] = 3,   [PT_MATRIX_QKV] = 4.5,       [PT_MATRIX_ATTENTION_OUTPUT] = 1,
        [PT_MATRIX_GATE] = 3,    [PT_MATRIX_UP] = 4,          [PT_MATRIX_DOWN] = 3.5};
    /* The recipes take an encoder's embedding for a head, but nothing is multiplied by it. */
    enum pt_matrix_role role =
        target->role == PT_MATRIX_OUTPUT && mixer->plan->is_encoder ? PT_MATRIX_EMBEDDING : target->role;
    if (role == PT_MATRIX_OUTPUT || role == PT_MATRIX_EMBEDDING)
        return factors[role] * (double)mixer->layers;
    bool is_mlp = role == PT_MATRIX_GATE || role == PT_MATRIX_UP || role == PT_MATRIX_DOWN;
    uint64_t layer = pt_split_layer(target->name).layer;
    return factors[role] * (!is_mlp ? 1 : layer + 1 == mixer->layers ? 4 : layer == 0 ? 2 : 1);
}

static uint64_t padded_bytes(const struct pt_target *target, enum pt_type type)
{
    uint64_t bytes = 0;
    pt_type_bytes(type, target->elements, &bytes);
    return pt_round_up(bytes, ALIGNMENT);
}

static void add_choice(struct choices *choices, const struct pt_target *target, enum pt_type type,
                       double loss)
{
    choices->types[choices->count] = type;
    choices->bytes[choices->count] = padded_bytes(target, type);
    choices->losses[choices->count++] = loss;
}

static uint64_t cost_if_mixed(void *mixer, const struct pt_target *target)
{
    (void)mixer;
    bool is_mixed = target->role != PT_MATRIX_FLOAT && !target->override && target->placement_count > 0;
    return is_mixed ? pt_sample_size(target) : 0;
}

/* A sample of zeros says nothing, so it gets the error that the type's bits give to usual weights. One that
 * fits exactly may have missed the rows that do not, so it still gains a little from room to spare. */
static double squared_error(enum pt_type type, struct pt_error_sums sums)
{
    const struct pt_type_info *info = pt_type_info(type);
    double usual = ldexp(3, -(16 * info->block_bytes / info->block_elements));
    return sums.signal > 0 ? fmax(sums.error / sums.signal, usual / 1024) : usual;
}

static bool measure_choices(void *context, struct pt_target *target)
{
    const struct mixer *mixer = context;
    struct choices *choices = &mixer->choices[target - mixer->plan->targets.items];
    uint64_t columns = pt_target_columns(target);
    enum pt_type types[MOST_CHOICES];
    size_t count = 0;
    for (const enum pt_type *type = columns % PT_MAX_BLOCK_ELEMENTS == 0 ? for_long_rows : for_short_rows;
         *type != PT_TYPE_COUNT; type++) {
        if (columns % pt_type_info(*type)->block_elements == 0 &&
            padded_bytes(target, *type) < padded_bytes(target, target->type) &&
            (target->role != PT_MATRIX_EIGHT_BIT || !pt_is_searched(*type)))
            types[count++] = *type;
    }
    /* F32 fails only on a value that is not finite. No type is at fault then, and the pass names the tensor.
     */
    types[count] = PT_F32;
    struct pt_encoding_error errors[MOST_CHOICES] = {0};
    if (count > 0 && !pt_sample_errors(mixer->plan, target, types, count + 1, errors))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!isinf(errors[i].largest) || isinf(errors[count].largest))
            add_choice(choices, target, types[i],
                       sensitivity(mixer, target) * squared_error(types[i], errors[i].plain));
    }
    add_choice(choices, target, target->type, 0);
    choices->chosen = 0;
    for (size_t i = 1; i < choices->count && choices->bytes[i] == choices->bytes[0]; i++)
        choices->chosen = choices->losses[i] < choices->losses[choices->chosen] ? i : choices->chosen;
    return true;
}

/* Each step goes to the larger type that gains the most for each byte, so the gains only fall. */
static size_t list_upgrades(struct choices *choices, struct upgrade *upgrades)
{
    size_t count = 0;
    for (size_t from = choices->chosen;; from = upgrades[count++].to) {
        struct upgrade best = {choices, 0, 0};
        for (size_t to = from + 1; to < choices->count; to++) {
            uint64_t bytes = choices->bytes[to] - choices->bytes[from];
            double gain = bytes ? (choices->losses[from] - choices->losses[to]) / (double)bytes : 0;
            best = gain > best.gain ? (struct upgrade){choices, to, gain} : best;
        }
        if (best.gain == 0)
            return count;
        upgrades[count] = best;
    }
}

static int best_first(const void *left, const void *right)
{
    const struct upgrade *a = left;
    const struct upgrade *b = right;
    return a->gain != b->gain ? (a->gain < b->gain ? 1 : -1)
           : a->of != b->of   ? (a->of > b->of ? 1 : -1)
                              : (a->to > b->to) - (a->to < b->to);
}

/* Returns the bytes that are left. */
static uint64_t take_if_better(struct choices *choices, size_t to, uint64_t spare)
{
    uint64_t bytes = choices->bytes[to] - choices->bytes[choices->chosen];
    if (to <= choices->chosen || bytes > spare || choices->losses[to] >= choices->losses[choices->chosen])
        return spare;
    choices->chosen = to;
    return spare - bytes;
}

static bool spend(const struct mixer *mixer, uint64_t spare)
{
    size_t targets = mixer->plan->targets.count;
    struct upgrade *upgrades =
        pt_alloc(mixer->plan->pack->findings, targets * MOST_CHOICES, sizeof *upgrades);
    if (!upgrades)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < targets; i++)
        count += list_upgrades(&mixer->choices[i], upgrades + count);
    pt_sort(upgrades, count, sizeof *upgrades, best_first);
    /* Where an upgrade does not fit, a smaller step of the same matrix may. */
    for (const struct upgrade *each = upgrades; each < upgrades + count; each++) {
        for (size_t to = each->to; to > each->of->chosen; to--)
            spare = take_if_better(each->of, to, spare);
    }
    free(upgrades);
    return true;
}

static bool refuse_size(const struct pt_plan *plan, uint64_t least)
{
    return pt_fail_advised(
        plan->pack->findings, PT_SIZE_TOO_SMALL,
        plan->options.override_count ? "Allow at least that much, or give --tensor-type smaller types."
                                     : NULL,
        NULL, NULL,
        "the smallest types take %" PRIu64 " bytes, or %.2f bits a weight, and %s allows %" PRIu64, least,
        ceil(100 * pt_bits_per_weight(plan, least)) / 100, plan->options.size ? "--size" : "--bits",
        most_bytes(plan));
}

static bool choose(struct mixer *mixer)
{
    struct pt_plan *plan = mixer->plan;
    uint64_t least = plan->header_bytes;
    for (size_t i = 0; i < plan->targets.count; i++) {
        struct choices *choices = &mixer->choices[i];
        if (choices->count == 0)
            add_choice(choices, &plan->targets.items[i], plan->targets.items[i].type, 0);
        least += choices->bytes[choices->chosen];
    }
    return least <= most_bytes(plan) ? spend(mixer, most_bytes(plan) - least) : refuse_size(plan, least);
}

bool pt_mix_types(struct pt_plan *plan)
{
    struct mixer mixer = {plan, pt_alloc(plan->pack->findings, plan->targets.count, sizeof *mixer.choices),
                          1};
    for (size_t i = 0; i < plan->targets.count; i++)
        mixer.layers = PT_MAX(mixer.layers, pt_split_layer(plan->targets.items[i].name).layer + 1);
    mixer.layers -= PT_MIN(plan->draft_layers, mixer.layers - 1);
    bool ok =
        mixer.choices &&
        pt_work_on_targets((struct pt_target_work){plan, &mixer, cost_if_mixed, measure_choices, true}) &&
        choose(&mixer);
    for (size_t i = 0; ok && i < plan->targets.count; i++) {
        struct pt_target *target = &plan->targets.items[i];
        enum pt_type type = mixer.choices[i].types[mixer.choices[i].chosen];
        if (type == target->type)
            continue;
        target->type = type;
        target->fidelity = PT_MAY_ROUND;
        target->remark = NULL;
        target->carried = target->is_guessed = false;
    }
    free(mixer.choices);
    return ok;
}
