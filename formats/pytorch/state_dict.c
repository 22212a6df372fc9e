/* Which of a pickle's dicts is the model. A trainer nests it beside an optimiser's state, which has the same
 * shapes, and perhaps beside an average of it. So nothing is chosen by size, or among several. */
#include "formats/pytorch/pytorch.h"

#define ROOT_PATH "."

enum { MAX_DEPTH = 64, MAX_VISITS = 1 << 24, MAX_KEY_BYTES = 200, MOST_LISTED = 16 };

/* How surely a container is training state. */
enum training { NOT_TRAINING, PERHAPS_TRAINING, SURELY_TRAINING };

struct search {
    struct pt_torch_file *torch;
    const char *wanted; /* may be NULL */
    const char *prefix; /* of the names to take */
    uint64_t visits;
    const struct pt_objects *above[MAX_DEPTH];
    struct pt_text path;
    const struct pt_objects *found; /* the first that could be the model, or the one that is wanted */
    const char *found_path;
    size_t count;
    struct pt_text listing; /* the paths of those that could be */
    const char *stray;      /* the path of values that may be weights, and that no dict names as tensors */
};

static bool is_container(struct pt_object object)
{
    return object.kind == PT_OBJECT_DICT || object.kind == PT_OBJECT_LIST || object.kind == PT_OBJECT_TUPLE;
}

/* A weight's own name has dots, and a module may be called anything. */
static bool is_training_key(const char *key)
{
    return !strchr(key, '.') &&
           pt_matches_any(key, PT_PATTERNS("*optim*", "opt", "opt_*", "*_opt", "*scheduler*", "*scaler*",
                                           "*rng*", "*random*", "callbacks", "loops", "hyper_parameters",
                                           "hparams", "*loss*", "*history*", "*metric*", "*_extra_state"));
}

/* The other keys also fit an upscaler, or the model with the best loss. */
static enum training training_under(const char *key)
{
    if (!is_training_key(key))
        return NOT_TRAINING;
    return pt_matches_any(key,
                          PT_PATTERNS("*optimi[sz]er*", "optim", "optim_*", "*_optim", "callbacks", "loops"))
               ? SURELY_TRAINING
               : PERHAPS_TRAINING;
}

static bool has_key(const struct pt_objects *dict, const char *key)
{
    for (size_t i = 0; i < dict->count; i += 2) {
        if (dict->at[i].kind == PT_OBJECT_STRING && pt_equal(dict->at[i].text, key))
            return true;
    }
    return false;
}

/* Beside other dicts, a step count, a generator's state or the weights of classes do not make a model. What
 * may be training state must have a weight's name. */
static bool could_be_model(const struct pt_objects *dict, bool holds_others, enum training training)
{
    for (size_t i = 0; training != SURELY_TRAINING && i < dict->count; i += 2) {
        const struct pt_object *pair = &dict->at[i];
        if (pair[0].kind != PT_OBJECT_STRING || pair[1].kind != PT_OBJECT_TENSOR)
            continue;
        unsigned rank = pair[1].tensor->shape.rank;
        bool is_weight = pt_matches_any(pair[0].text, PT_PATTERNS("*.*", "weight", "bias"));
        if (training == PERHAPS_TRAINING
                ? is_weight && rank > 0
                : !holds_others || is_weight || (rank > 1 && !is_training_key(pair[0].text)))
            return true;
    }
    return false;
}

static const char *keep_path(struct search *search)
{
    return pt_arena_string(&search->torch->pickle.arena, search->path.size ? search->path.data : ROOT_PATH);
}

static bool offer(struct search *search, const struct pt_objects *dict, bool is_candidate)
{
    const char *path = search->path.size ? search->path.data : ROOT_PATH;
    if (is_candidate && dict != search->found && search->count++ < MOST_LISTED)
        pt_text_format(&search->listing, "%s%s", search->listing.size ? ", " : "", path);
    if (search->found || (search->wanted ? !pt_equal(path, search->wanted) : !is_candidate))
        return true;
    search->found = dict;
    search->found_path = keep_path(search);
    return search->found_path != NULL;
}

/* Whether the value at a key may hold weights, though it is no named tensor and no container. */
static bool is_stray(struct pt_object key, struct pt_object value)
{
    return (value.kind == PT_OBJECT_TENSOR && key.kind != PT_OBJECT_STRING && value.tensor->shape.rank > 0) ||
           value.kind == PT_OBJECT_STORAGE ||
           (value.kind == PT_OBJECT_RESULT && value.global->role == PT_GLOBAL_ARRAY &&
            key.kind == PT_OBJECT_STRING && strchr(key.text, '.'));
}

static bool visit(struct search *search, struct pt_object container, unsigned depth, enum training training);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static bool visit_item(struct search *search, struct pt_object key, struct pt_object value, unsigned depth,
                       enum training training)
{
    if (!is_container(value) && !is_stray(key, value))
        return true;
    enum training own = key.kind == PT_OBJECT_STRING ? training_under(key.text) : NOT_TRAINING;
    training = PT_MAX(training, own);
    bool is_new_stray = training == NOT_TRAINING && !search->stray && !is_container(value);
    if (!is_new_stray && !is_container(value))
        return true;
    struct pt_text *path = &search->path;
    size_t size = path->size;
    if (key.kind == PT_OBJECT_STRING)
        pt_text_format(path, "%s%.*s", size ? "/" : "", MAX_KEY_BYTES, key.text);
    else
        pt_text_format(path, "%s%lld", size ? "/" : "",
                       key.kind == PT_OBJECT_INTEGER ? (long long)key.integer : -1);
    if (path->failed)
        return false;
    if (is_new_stray)
        search->stray = keep_path(search);
    bool ok = is_new_stray ? search->stray != NULL : visit(search, value, depth + 1, training);
    path->data[path->size = size] = '\0';
    return ok;
}

/* Training state is searched only for a dict that the user names. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static bool visit(struct search *search, struct pt_object container, unsigned depth, enum training training)
{
    const struct pt_objects *items = container.items;
    bool is_dict = container.kind == PT_OBJECT_DICT;
    search->visits += 1 + items->count;
    /* Containers may hold each other many times over, so a small pickle gets few visits. */
    if (search->visits > PT_MIN(search->torch->pickle.memory, (uint64_t)MAX_VISITS) || depth == MAX_DEPTH)
        return pt_fail(search->torch->findings, PT_LIMIT_EXCEEDED, search->torch->file->name, NULL,
                       "has a pickle whose containers lie more than %d deep, or hold too many values",
                       MAX_DEPTH);
    if (is_dict && has_key(items, "param_groups"))
        training = SURELY_TRAINING;
    bool is_passed_over = training == SURELY_TRAINING && !search->wanted;
    for (unsigned i = 0; i < depth; i++)
        is_passed_over |= search->above[i] == items;
    if (is_passed_over)
        return true;
    search->above[depth] = items;
    size_t count = search->count;
    for (size_t i = 0; i < items->count; i += 1 + is_dict) {
        struct pt_object key =
            is_dict ? items->at[i] : (struct pt_object){PT_OBJECT_INTEGER, .integer = (int64_t)i};
        if (!visit_item(search, key, items->at[i + is_dict], depth, training))
            return false;
    }
    return !is_dict || offer(search, items, could_be_model(items, search->count > count, training));
}

static bool judge(const struct search *search)
{
    const struct pt_torch_file *torch = search->torch;
    const char *file = torch->file->name;
    const char *listing = pt_text_string(&search->listing);
    const char *more = search->count > MOST_LISTED ? ", and more" : "";
    if (search->wanted && !(search->found && could_be_model(search->found, false, NOT_TRAINING)))
        return pt_fail(torch->findings, PT_USAGE, file, NULL,
                       "has no dict of tensors at --state-dict %s%s%s%s", search->wanted,
                       search->count ? "; it has these: " : "", listing, more);
    if (search->wanted)
        return true;
    if (search->count > 1)
        return pt_fail_advised(torch->findings, PT_SEVERAL_PACKS, "Choose one with --state-dict KEY.", file,
                               NULL, "has %zu dicts that could be the model: %s%s", search->count, listing,
                               more);
    if (!search->found && torch->pickle.unknown.count > 0 && !pt_findings_ok(torch->findings))
        return false; /* the unknown globals are the cause */
    if (!search->found)
        return pt_fail_advised(torch->findings, PT_NOT_A_PACK, "Name the file that has the model's weights.",
                               file, NULL, "has no dict of named tensors, apart from any training state");
    if (search->stray)
        pt_report_advised(torch->findings, PT_DROPPED_TENSOR,
                          "If that is no part of the model, name the model's dict with --state-dict KEY.",
                          file, NULL,
                          "has values at %s that may be weights, but are no named tensor of the dict %s",
                          search->stray, search->found_path);
    return true;
}

/* What an unknown global makes may be a weight, as a quantiser's own class of tensors is. */
static bool add_item(const struct search *search, struct pt_object key, struct pt_object value)
{
    struct pt_torch_file *torch = search->torch;
    bool is_unknown = value.kind == PT_OBJECT_RESULT && value.global->role == PT_GLOBAL_UNKNOWN;
    if (key.kind == PT_OBJECT_DATA && value.kind == PT_OBJECT_TENSOR)
        return pt_fail(torch->findings, PT_BAD_HEADER, torch->file->name, NULL,
                       "has a tensor whose name is too long, or not UTF-8 text");
    const char *name = key.kind == PT_OBJECT_STRING ? pt_after_prefix(key.text, search->prefix) : NULL;
    if (!name)
        return true;
    if (is_unknown && !is_training_key(key.text))
        return pt_fail(torch->findings, PT_UNSUPPORTED_TYPE, torch->file->name, key.text,
                       "is whatever %s makes, which only Python can tell", value.global->name);
    return value.kind != PT_OBJECT_TENSOR || (pt_pickle_charge(&torch->pickle, strlen(key.text), 1) &&
                                              pt_add_pickled_tensor(torch, name, value.tensor));
}

static void list_key(struct pt_text *keys, size_t *count, const char *key)
{
    if ((*count)++ < MOST_LISTED)
        pt_text_format(keys, "%s%.64s", keys->size ? ", " : "", key);
}

/* Names the keys that are not taken, of the model's dict and of the root. */
static void note_the_rest(const struct search *search)
{
    const struct pt_torch_file *torch = search->torch;
    bool is_root = search->found == torch->root.items;
    struct pt_text keys = {.findings = torch->findings};
    size_t count = 0;
    for (size_t i = 0; i < search->found->count; i += 2) {
        const struct pt_object *pair = &search->found->at[i];
        if (pair[0].kind == PT_OBJECT_STRING &&
            (pair[1].kind != PT_OBJECT_TENSOR || !pt_after_prefix(pair[0].text, search->prefix)))
            list_key(&keys, &count, pair[0].text);
    }
    for (size_t i = 0; !is_root && torch->root.kind == PT_OBJECT_DICT && i < torch->root.items->count;
         i += 2) {
        struct pt_object key = torch->root.items->at[i];
        const char *rest = key.kind == PT_OBJECT_STRING ? pt_after_prefix(search->found_path, key.text) : "";
        if (!rest || (*rest && *rest != '/'))
            list_key(&keys, &count, key.text);
    }
    if (!is_root || count > 0)
        pt_report(torch->findings, PT_LEFT_OUT, torch->file->name, NULL, "has the model's tensors %s%s%s%s%s",
                  is_root ? "at its top" : "under ", is_root ? "" : search->found_path,
                  count ? "; only import keeps the rest: " : "", pt_text_string(&keys),
                  count > MOST_LISTED ? ", and more" : "");
    pt_text_free(&keys);
}

static bool split_off_prefix(struct search *search)
{
    const char *whole = search->wanted;
    if (!whole || !pt_ends_with(whole, ".") || pt_equal(whole, ROOT_PATH))
        return true;
    const char *slash = strrchr(whole, '/');
    search->prefix = slash ? slash + 1 : whole;
    search->wanted =
        slash ? pt_arena_format(&search->torch->pickle.arena, "%.*s", (int)(slash - whole), whole) : NULL;
    return !slash || search->wanted;
}

bool pt_add_state_dict(struct pt_torch_file *torch, const char *wanted)
{
    struct search search = {torch, wanted, "", .path.findings = torch->findings,
                            .listing.findings = torch->findings};
    size_t before = torch->pack->tensors.count;
    bool is_found = split_off_prefix(&search) &&
                    (!is_container(torch->root) || visit(&search, torch->root, 0, NOT_TRAINING)) &&
                    judge(&search);
    bool ok = is_found;
    /* After a few faults the rest are no news. */
    for (size_t i = 0, faults = 0; is_found && i < search.found->count && faults < MOST_LISTED; i += 2) {
        faults += !add_item(&search, search.found->at[i], search.found->at[i + 1]);
        ok = faults == 0;
    }
    if (ok && torch->pack->tensors.count == before)
        ok = pt_fail(torch->findings, PT_USAGE, torch->file->name, NULL,
                     "has no tensor whose name starts with %s, as --state-dict asks", search.prefix);
    if (ok)
        note_the_rest(&search);
    pt_text_free(&search.path);
    pt_text_free(&search.listing);
    return ok;
}
