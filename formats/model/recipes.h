/* What --type names: a type for each matrix, by its role and place. The choices are llama-quantize's. */
#ifndef PT_FORMATS_MODEL_RECIPES_H
#define PT_FORMATS_MODEL_RECIPES_H

#include <regex.h>

#include "geometry/matrix_roles.h"

/* What may be true of a matrix. The places count among the model's matrices of its role. */
enum pt_circumstance {
    PT_IF_FIRST_TWO = 1 << 0,
    PT_IF_FIRST_FOUR = 1 << 1,
    PT_IF_FIRST_SIXTEENTH = 1 << 2,
    PT_IF_FIRST_EIGHTH = 1 << 3,
    PT_IF_MIDDLE = 1 << 4,     /* in neither the first eighth nor the last */
    PT_IF_FAVOURED = 1 << 5,   /* in one of those, or every third between them */
    PT_IF_SHORT_ROWS = 1 << 6, /* 256 does not divide them */
    PT_IF_GROUPED = 1 << 7,    /* at least 4 heads share a key head */
    PT_IF_EIGHT_EXPERTS = 1 << 8,
    PT_IF_LARGE = 1 << 9, /* of the 70B class */
    PT_IF_FALCON = 1 << 10,
    PT_IF_IMATRIX = 1 << 11,
    PT_IF_NO_IMATRIX = 1 << 12,
};

struct pt_recipe_rule {
    enum pt_matrix_role role;
    unsigned circumstances; /* all of which must hold */
    enum pt_type type;
};

struct pt_recipe {
    const char *name, *other_name;
    uint8_t file_type; /* GGUF's label */
    enum pt_type base;
    struct pt_recipe_rule rules[9]; /* the first that applies counts; zeros end them */
    bool needs_imatrix;
};

/* Ends with one that has no name. */
extern const struct pt_recipe pt_recipes[];

enum { PT_USUAL_RECIPE_COUNT = 8 };
/* Those that most people choose among, from the best to the smallest. */
const struct pt_recipe *pt_usual_recipe(size_t index);

/* In any case. NULL if there is none. */
const struct pt_recipe *pt_recipe_named(const char *name);
/* The usual one of those with that base. NULL if there is none. */
const struct pt_recipe *pt_recipe_of(enum pt_type base);

/* Whether the encoder of a type that can be written searches, and so heeds importance. */
static inline bool pt_is_searched(enum pt_type type)
{
    return type != PT_Q8_0 && pt_is_block_type(type);
}

unsigned pt_circumstances_of_place(uint64_t place, uint64_t count);
/* Before the rows' length is considered. */
enum pt_type pt_recipe_type(const struct pt_recipe *recipe, enum pt_matrix_role role, unsigned circumstances);
/* The type, or what stands in for it where its block does not divide the rows. */
enum pt_type pt_fit_type_to_rows(enum pt_type type, uint64_t columns);

/* --tensor-type: an extended regular expression, which is sought in a tensor's name, then "=" and the type.
 */
struct pt_type_override {
    const char *text;
    enum pt_type type;
};

enum { PT_MAX_PATTERN_BYTES = 1024 };

/* False if the text is not of that form. */
bool pt_parse_override(struct pt_type_override *override, const char *text);
/* Of one that was parsed, so it fails only for lack of memory. Else end with regfree(). */
bool pt_compile_override(const struct pt_type_override *override, regex_t *pattern);

#endif
