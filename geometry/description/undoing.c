/* Which GGUF tensors the reader can give their Hugging Face form. It knows no dimension yet, and moves only
 * whole rows or plain elements, so this is settled by the notation alone. */
#include "geometry/description/compiler.h"
#include "geometry/moves.h"

struct undoing {
    enum pt_undoing kind;
    const struct pt_rule *becomes[PT_MAX_TURNS];
    unsigned turns;
    const char *head_rows;
};

/* How a GGUF term differs from its twin. */
struct differences {
    unsigned stacked, paired, flipped, in_place, other;
    const char *head_rows;
};

static struct differences compare_terms(const struct pt_rule *rule, const struct pt_term *term,
                                        const struct pt_rule *own, const struct pt_term *twin)
{
    struct differences found = {0};
    for (const struct pt_factor *factor = term->factors; factor < term->factors + term->factor_count;
         factor++) {
        const struct pt_factor *other = pt_find_factor(twin, factor->name);
        if (other->numbers_tensors) {
            bool is_whole_axis = factor->axis == 0 && pt_equal(rule->shape[0], factor->size) && !own->first;
            found.stacked++;
            found.other += !is_whole_axis || factor->in_pairs || factor->reversed;
            continue;
        }
        found.other += !pt_equal(factor->stride, other->stride) || factor->reversed || other->reversed ||
                       other->in_pairs;
        *(rule->rank - factor->axis == own->rank - other->axis ? &found.in_place : &found.flipped) += 1;
        if (factor->in_pairs) {
            found.paired++;
            found.other += factor->axis != 0 || !pt_equal(factor->stride, "1");
            found.head_rows = factor->size;
        }
    }
    return found;
}

static bool start_alike(const struct pt_rule *rule, const struct pt_term *term, const struct pt_rule *own,
                        const struct pt_term *twin)
{
    bool alike = true;
    for (unsigned back = 1; back <= PT_MIN(rule->rank, own->rank); back++)
        alike &= pt_equal(term->starts[rule->rank - back], twin->starts[own->rank - back]);
    return alike;
}

static enum pt_undoing undo_term(const struct pt_rule *rule, const struct pt_term *term,
                                 const struct pt_rule *own, const struct pt_term *twin,
                                 const char **head_rows)
{
    struct differences found = compare_terms(rule, term, own, twin);
    bool is_alone = rule->term_count == 1;
    *head_rows = found.head_rows;
    if (found.other || own->first || (!rule->group->in_layer && own->scope == PT_SCOPE_LAYER) ||
        (rule->group->in_layer && (own->scope != PT_SCOPE_LAYER || rule->scope != PT_SCOPE_LAYER)))
        return PT_KEEP;
    if (found.stacked)
        return rule->rank == 3 && own->rank == 2 && own->term_count == 1 && !found.paired && !found.flipped
                   ? PT_UNSTACK
                   : PT_KEEP;
    /* A new name alone would leave a scalar the axis that it has in GGUF. */
    if (own->term_count != rule->term_count || !start_alike(rule, term, own, twin) ||
        (own->rank == 0 && rule->rank > 0))
        return PT_KEEP;
    if (found.flipped)
        return is_alone && rule->rank == 2 && own->rank == 2 && !found.in_place && !found.paired &&
                       rule->group->step == PT_STEP_NONE
                   ? PT_TRANSPOSE
                   : PT_KEEP;
    return !found.paired                                              ? PT_RENAME
           : is_alone && found.paired == 1 && rule->rank == own->rank ? PT_UNPAIR_ROWS
                                                                      : PT_KEEP;
}

static struct undoing undo_into(const struct pt_rule *rule, const struct pt_form *form)
{
    struct undoing undoing = {.kind = PT_KEEP};
    if (rule->count || rule->first || rule->group->step > PT_STEP_PLUS_ONE)
        return undoing;
    for (unsigned i = 0; i < rule->term_count; i++) {
        const struct pt_rule *own = NULL;
        const struct pt_term *twin = pt_find_term(form, rule->terms[i].labels, &own);
        enum pt_undoing kind = undo_term(rule, &rule->terms[i], own, twin, &undoing.head_rows);
        /* Those that take turns in a stack must be of one size. */
        bool takes_turn = kind == PT_UNSTACK && i < PT_MAX_TURNS &&
                          (i == 0 || (pt_equal(own->shape[0], undoing.becomes[0]->shape[0]) &&
                                      pt_equal(rule->terms[i].starts[2], "0")));
        if (kind == PT_KEEP ||
            (i > 0 && (kind != undoing.kind || (!takes_turn && own != undoing.becomes[0]))))
            return (struct undoing){.kind = PT_KEEP};
        undoing.kind = kind;
        if (i == 0 || takes_turn)
            undoing.becomes[undoing.turns++] = own;
    }
    return undoing;
}

static bool undoes_all(const struct pt_form *gguf, const struct pt_form *form)
{
    bool all = true;
    for (unsigned i = 0; i < gguf->count; i++)
        all &= undo_into(gguf->rules[i], form).kind != PT_KEEP;
    return all;
}

/* Each GGUF form becomes one form whole, if it can: that of the GGUF form before it, or else the first. */
static void undo_group(const struct pt_group *group)
{
    const struct pt_form *usual = group->forms;
    for (const struct pt_form *gguf = pt_group_form(group, PT_FORM_GGUF); gguf && usual->side != PT_FORM_GGUF;
         gguf = gguf->next) {
        const struct pt_form *form = undoes_all(gguf, usual) ? usual : group->forms;
        while (form->side != PT_FORM_GGUF && !undoes_all(gguf, form))
            form = form->next;
        usual = form->side == PT_FORM_GGUF ? usual : form;
        for (unsigned i = 0; i < gguf->count; i++) {
            struct pt_rule *rule = (struct pt_rule *)gguf->rules[i];
            struct undoing undoing = undo_into(rule, usual);
            rule->undoing = undoing.kind;
            rule->turns = undoing.turns;
            rule->head_rows = undoing.head_rows;
            memcpy(rule->becomes, undoing.becomes, sizeof rule->becomes);
        }
    }
}

static bool have_one_name(const struct pt_rule *a, const struct pt_rule *b)
{
    return a->scope == b->scope && pt_equal(a->name, b->name);
}

/* The reader goes by names alone, so a name must mean one thing wherever the rules have it. */
static bool conflict(const struct pt_rule *a, const struct pt_rule *b)
{
    bool alike = a->undoing == b->undoing && a->turns == b->turns && a->group->step == b->group->step &&
                 (a->undoing != PT_UNPAIR_ROWS || pt_equal(a->head_rows, b->head_rows));
    bool overlap = false;
    for (unsigned i = 0; i < a->turns; i++) {
        alike = alike && have_one_name(a->becomes[i], b->becomes[i]);
        for (unsigned j = 0; j < b->turns; j++)
            overlap |= have_one_name(a->becomes[i], b->becomes[j]);
    }
    return have_one_name(a, b) ? !alike : overlap && a->group != b->group;
}

static void add_read_form(struct pt_compiler *compiler, const struct pt_form *gguf)
{
    struct pt_form *form = pt_compiler_alloc(compiler, 1, sizeof *form);
    if (!form)
        return;
    form->side = PT_FORM_READ;
    for (unsigned i = 0; i < gguf->count; i++) {
        const struct pt_rule *rule = gguf->rules[i];
        for (unsigned turn = 0; turn < PT_MAX(rule->turns, 1U); turn++) {
            if (form->count == PT_MAX_FORM_RULES) {
                pt_refuse_node(compiler, compiler->root,
                               "starts a description in which %s has too many parts", rule->name);
                return;
            }
            form->stored[form->count] = rule;
            form->rules[form->count++] = rule->turns ? rule->becomes[turn] : rule;
        }
    }
    while (gguf->next)
        gguf = gguf->next;
    ((struct pt_form *)gguf)->next = form;
}

struct listed_rule {
    struct pt_rule *rule;
};

void pt_compile_undoing(struct pt_compiler *compiler, const struct pt_submodel *submodel)
{
    PT_LIST(struct listed_rule) rules = {0};
    for (const struct pt_group *group = submodel->groups; group && !compiler->failed; group = group->next) {
        undo_group(group);
        for (const struct pt_form *form = pt_group_form(group, PT_FORM_GGUF); form; form = form->next) {
            for (unsigned i = 0; i < form->count; i++)
                compiler->failed |= !PT_PUSH(&rules, compiler->arena->findings,
                                             (struct listed_rule){(struct pt_rule *)form->rules[i]});
        }
    }
    for (bool changed = !compiler->failed; changed;) {
        changed = false;
        for (size_t i = 0; i < rules.count; i++) {
            for (size_t j = 0; j < i; j++) {
                struct pt_rule *a = rules.items[i].rule;
                struct pt_rule *b = rules.items[j].rule;
                if (!(a->turns || b->turns) || !conflict(a, b))
                    continue;
                a->undoing = b->undoing = PT_KEEP;
                a->turns = b->turns = 0;
                changed = true;
            }
        }
    }
    free(rules.items);
    for (const struct pt_group *group = submodel->groups; group && !compiler->failed; group = group->next) {
        for (const struct pt_form *form = pt_group_form(group, PT_FORM_GGUF);
             form && form->side == PT_FORM_GGUF; form = form->next)
            add_read_form(compiler, form);
    }
}
