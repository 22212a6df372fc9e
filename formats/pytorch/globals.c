/* The allow-list, and the records that stand for what its globals would make. */
#include <stdio.h>

#include "formats/pytorch/pickle.h"

#define SAVE_STATE_DICT "If you trust the file, load it in Python, and save the model's state_dict()."

enum { MOST_UNKNOWN = 8, MAX_NAME_BYTES = 200 };

static const struct pt_global globals[] = {
    {"collections.OrderedDict", PT_GLOBAL_DICT, 0, NULL},
    {"collections.defaultdict", PT_GLOBAL_DICT, 0, NULL},
    {"torch._utils._rebuild_tensor", PT_GLOBAL_REBUILD_V1, 0, NULL},
    {"torch._utils._rebuild_tensor_v2", PT_GLOBAL_REBUILD_V2, 0, NULL},
    {"torch._utils._rebuild_tensor_v3", PT_GLOBAL_REBUILD_V3, 0, NULL},
    {"torch._utils._rebuild_parameter", PT_GLOBAL_REBUILD_PARAMETER, 0, NULL},
    {"torch._utils._rebuild_parameter_with_state", PT_GLOBAL_REBUILD_PARAMETER, 0, NULL},
    {"torch._tensor._rebuild_from_type_v2", PT_GLOBAL_REBUILD_FROM_TYPE, 0, NULL},
    {"torch.Tensor", PT_GLOBAL_TENSOR_CLASS, 0, NULL},
    {"torch.nn.parameter.Parameter", PT_GLOBAL_TENSOR_CLASS, 0, NULL},

    {"torch.DoubleStorage", PT_GLOBAL_STORAGE, 8, "F64"},
    {"torch.FloatStorage", PT_GLOBAL_STORAGE, 4, "F32"},
    {"torch.HalfStorage", PT_GLOBAL_STORAGE, 2, "F16"},
    {"torch.BFloat16Storage", PT_GLOBAL_STORAGE, 2, "BF16"},
    {"torch.LongStorage", PT_GLOBAL_STORAGE, 8, "I64"},
    {"torch.IntStorage", PT_GLOBAL_STORAGE, 4, "I32"},
    {"torch.ShortStorage", PT_GLOBAL_STORAGE, 2, "I16"},
    {"torch.CharStorage", PT_GLOBAL_STORAGE, 1, "I8"},
    {"torch.ByteStorage", PT_GLOBAL_STORAGE, 1, "U8"},
    {"torch.BoolStorage", PT_GLOBAL_STORAGE, 1, "BOOL"},
    {"torch.ComplexFloatStorage", PT_GLOBAL_STORAGE, 8, "C64"},
    {"torch.ComplexDoubleStorage", PT_GLOBAL_STORAGE, 16, NULL},
    {"torch.QInt8Storage", PT_GLOBAL_STORAGE, 1, NULL},
    {"torch.QUInt8Storage", PT_GLOBAL_STORAGE, 1, NULL},
    {"torch.QInt32Storage", PT_GLOBAL_STORAGE, 4, NULL},
    {"torch.QUInt4x2Storage", PT_GLOBAL_STORAGE, 1, NULL},
    {"torch.QUInt2x4Storage", PT_GLOBAL_STORAGE, 1, NULL},
    {"torch.storage.UntypedStorage", PT_GLOBAL_STORAGE, 1, "U8"},

    {"torch.float8_e4m3fn", PT_GLOBAL_DTYPE, 1, "F8_E4M3"},
    {"torch.float8_e5m2", PT_GLOBAL_DTYPE, 1, "F8_E5M2"},
    {"torch.float8_e4m3fnuz", PT_GLOBAL_DTYPE, 1, "F8_E4M3FNUZ"},
    {"torch.float8_e5m2fnuz", PT_GLOBAL_DTYPE, 1, "F8_E5M2FNUZ"},
    {"torch.float8_e8m0fnu", PT_GLOBAL_DTYPE, 1, "F8_E8M0"},
    {"torch.float4_e2m1fn_x2", PT_GLOBAL_DTYPE, 1, "F4"},
    {"torch.uint16", PT_GLOBAL_DTYPE, 2, "U16"},
    {"torch.uint32", PT_GLOBAL_DTYPE, 4, "U32"},
    {"torch.uint64", PT_GLOBAL_DTYPE, 8, "U64"},
    {"torch.complex32", PT_GLOBAL_DTYPE, 4, NULL},
    {"torch.bits16", PT_GLOBAL_DTYPE, 2, NULL},
    {"torch.bits8", PT_GLOBAL_DTYPE, 1, NULL},
    {"torch.bits1x8", PT_GLOBAL_DTYPE, 1, NULL},
    {"torch.bits2x4", PT_GLOBAL_DTYPE, 1, NULL},
    {"torch.bits4x2", PT_GLOBAL_DTYPE, 1, NULL},

    {"torch._utils._rebuild_sparse_tensor", PT_GLOBAL_REBUILD_OTHER, 0, "a sparse tensor"},
    {"torch._utils._rebuild_qtensor", PT_GLOBAL_REBUILD_OTHER, 0, "one of torch's own quantised tensors"},
    {"torch._utils._rebuild_nested_tensor", PT_GLOBAL_REBUILD_OTHER, 0, "a nested tensor"},
    {"torch._utils._rebuild_meta_tensor_no_storage", PT_GLOBAL_REBUILD_OTHER, 0,
     "a meta tensor, which has no values"},
    {"torch._utils._rebuild_wrapper_subclass", PT_GLOBAL_REBUILD_OTHER, 0, "of a tensor subclass"},

    {"numpy._core.multiarray._reconstruct", PT_GLOBAL_ARRAY, 0, NULL},
    {"numpy.core.multiarray._reconstruct", PT_GLOBAL_ARRAY, 0, NULL},
    {"numpy._core.numeric._frombuffer", PT_GLOBAL_ARRAY, 0, NULL},
    {"numpy.core.numeric._frombuffer", PT_GLOBAL_ARRAY, 0, NULL},
};

static const char *const inert[] = {"torch.Size",
                                    "torch.device",
                                    "torch.serialization._get_layout",
                                    "torch.per_tensor_affine",
                                    "torch.per_channel_affine",
                                    "torch.float64",
                                    "torch.float32",
                                    "torch.float16",
                                    "torch.bfloat16",
                                    "torch.int64",
                                    "torch.int32",
                                    "torch.int16",
                                    "torch.int8",
                                    "torch.uint8",
                                    "torch.bool",
                                    "torch.qint8",
                                    "torch.quint8",
                                    "torch.torch_version.TorchVersion",
                                    "_codecs.encode",
                                    "collections.Counter",
                                    "argparse.Namespace",
                                    "builtins.set",
                                    "builtins.frozenset",
                                    "builtins.bytes",
                                    "builtins.bytearray",
                                    "builtins.complex",
                                    "builtins.dict",
                                    "builtins.list",
                                    "builtins.int",
                                    "builtins.long",
                                    "builtins.float",
                                    "builtins.slice",
                                    "builtins.range",
                                    "builtins.xrange",
                                    "pathlib.PosixPath",
                                    "pathlib.WindowsPath",
                                    "pathlib.PurePosixPath",
                                    "pathlib.PureWindowsPath",
                                    "pathlib._local.PosixPath",
                                    "pathlib._local.WindowsPath",
                                    "types.SimpleNamespace",
                                    "datetime.datetime",
                                    "datetime.timedelta",
                                    "numpy.dtype",
                                    "numpy.ndarray",
                                    "numpy._core.multiarray.scalar",
                                    "numpy.core.multiarray.scalar",
                                    NULL};

static bool note_unknown(struct pt_pickle *pickle, const char *name)
{
    if (pt_after_prefix(name, "torch.nn.modules.") && !pickle->layer_class)
        pickle->layer_class = name;
    bool is_new = pickle->unknown.count < MOST_UNKNOWN;
    for (size_t i = 0; i < pickle->unknown.count; i++)
        is_new &= !pt_equal(pickle->unknown.items[i], name);
    return !is_new || PT_PUSH(&pickle->unknown, pickle->arena.findings, name);
}

bool pt_find_global(struct pt_pickle *pickle, const char *module, const char *name, struct pt_object *result)
{
    /* A dot in the name is a lookup of an attribute, and no other way to spell a module. */
    char whole[MAX_NAME_BYTES];
    snprintf(whole, sizeof whole, "%.120s%c%.70s", pt_equal(module, "__builtin__") ? "builtins" : module,
             strchr(name, '.') ? ':' : '.', name);
    for (const struct pt_global *known = globals; known < globals + PT_COUNT(globals); known++) {
        if (pt_equal(known->name, whole)) {
            *result = (struct pt_object){PT_OBJECT_GLOBAL, .global = known};
            return true;
        }
    }
    struct pt_global *global = pt_pickle_alloc(pickle, 1, sizeof *global + sizeof whole);
    if (!global)
        return false;
    global->name = memcpy(global + 1, whole, strlen(whole) + 1);
    global->role = pt_is_one_of(whole, inert) ? PT_GLOBAL_INERT : PT_GLOBAL_UNKNOWN;
    *result = (struct pt_object){PT_OBJECT_GLOBAL, .global = global};
    return global->role == PT_GLOBAL_INERT || note_unknown(pickle, global->name);
}

static bool refuse_arguments(const struct pt_pickle *pickle, const struct pt_global *global)
{
    return pt_fail(pickle->arena.findings, PT_BAD_HEADER, pickle->file, NULL,
                   "has a pickle that calls %s with arguments that it does not take", global->name);
}

static bool is_count(struct pt_object object)
{
    return object.kind == PT_OBJECT_INTEGER && object.integer >= 0;
}

static bool is_global(struct pt_object object, enum pt_global_role role)
{
    return object.kind == PT_OBJECT_GLOBAL && object.global->role == role;
}

static bool is_sequence(struct pt_object object)
{
    return object.kind == PT_OBJECT_TUPLE || object.kind == PT_OBJECT_LIST;
}

static bool are_counts(struct pt_object object)
{
    bool are = object.kind == PT_OBJECT_TUPLE && object.items->count <= PT_MAX_RANK;
    for (size_t i = 0; are && i < object.items->count; i++)
        are = is_count(object.items->at[i]);
    return are;
}

static const uint64_t *copy_counts(struct pt_pickle *pickle, const struct pt_objects *counts)
{
    uint64_t *copy = pt_pickle_alloc(pickle, counts->count + 1, sizeof *copy);
    for (size_t i = 0; copy && i < counts->count; i++)
        copy[i] = (uint64_t)counts->at[i].integer;
    return copy;
}

static bool make_tensor(struct pt_pickle *pickle, struct pt_pickled_tensor tensor, struct pt_object *result)
{
    struct pt_pickled_tensor *kept = pt_pickle_alloc(pickle, 1, sizeof *kept);
    if (kept)
        *kept = tensor;
    *result = (struct pt_object){PT_OBJECT_TENSOR, .tensor = kept};
    return kept != NULL;
}

/* The arguments are a storage, an offset, a shape and strides; from version 2 requires_grad and hooks; in
 * version 3 a dtype; and then perhaps flags. */
static bool rebuild_tensor(struct pt_pickle *pickle, const struct pt_global *global,
                           const struct pt_objects *arguments, struct pt_object *result)
{
    bool is_first = global->role == PT_GLOBAL_REBUILD_V1;
    bool has_dtype = global->role == PT_GLOBAL_REBUILD_V3;
    size_t needed = is_first ? 4 : 6 + has_dtype;
    const struct pt_object *at = arguments->at;
    if (arguments->count < needed || arguments->count > needed + !is_first ||
        at[0].kind != PT_OBJECT_STORAGE || !is_count(at[1]) || !are_counts(at[2]) || !are_counts(at[3]) ||
        at[2].items->count != at[3].items->count || (has_dtype && at[6].kind != PT_OBJECT_GLOBAL))
        return refuse_arguments(pickle, global);
    struct pt_pickled_tensor tensor = {
        .storage = at[0].storage,
        .dtype = has_dtype ? at[6].global : at[0].storage->class,
        .first = (uint64_t)at[1].integer,
        .shape = {(unsigned)at[2].items->count, copy_counts(pickle, at[2].items)}};
    tensor.strides = tensor.shape.dims ? copy_counts(pickle, at[3].items) : NULL;
    const struct pt_object *flags = arguments->count > needed ? &at[needed] : NULL;
    if (flags && flags->kind != PT_OBJECT_NONE && (flags->kind != PT_OBJECT_DICT || flags->items->count > 0))
        tensor.refusal = "a conjugated or negated view, whose stored bytes are not its values";
    else if (has_dtype && tensor.dtype->role != PT_GLOBAL_DTYPE)
        tensor.refusal = "of a dtype that packtool does not know";
    return tensor.strides && make_tensor(pickle, tensor, result);
}

/* Python 2 gives an OrderedDict its pairs in a list. The one argument of a defaultdict is no item. */
static bool make_dict(struct pt_pickle *pickle, const struct pt_global *global,
                      const struct pt_objects *arguments, struct pt_object *result)
{
    struct pt_objects *items = pt_pickle_alloc(pickle, 1, sizeof *items);
    *result = (struct pt_object){PT_OBJECT_DICT, .items = items};
    if (!items || arguments->count == 0 ||
        (arguments->count == 1 && pt_ends_with(global->name, "defaultdict")))
        return items != NULL;
    if (arguments->count > 1 || !is_sequence(arguments->at[0]))
        return refuse_arguments(pickle, global);
    const struct pt_objects *pairs = arguments->at[0].items;
    for (size_t i = 0; i < pairs->count; i++) {
        if (!is_sequence(pairs->at[i]) || pairs->at[i].items->count != 2)
            return refuse_arguments(pickle, global);
        if (!pt_pickle_append(pickle, items, pairs->at[i].items->at, 2))
            return false;
    }
    return true;
}

/* The arguments are a global that rebuilds a tensor, a class, that global's arguments, and attributes. */
static bool rebuild_from_type(struct pt_pickle *pickle, const struct pt_global *global,
                              const struct pt_objects *arguments, struct pt_object *result)
{
    const struct pt_object *at = arguments->at;
    if (arguments->count != 4 || at[0].kind != PT_OBJECT_GLOBAL || at[2].kind != PT_OBJECT_TUPLE)
        return refuse_arguments(pickle, global);
    const struct pt_global *inner = at[0].global;
    bool is_plain = is_global(at[1], PT_GLOBAL_TENSOR_CLASS);
    if (is_plain && inner->role >= PT_GLOBAL_REBUILD_V1 && inner->role <= PT_GLOBAL_REBUILD_V3)
        return rebuild_tensor(pickle, inner, at[2].items, result);
    const char *refusal =
        is_plain && inner->role == PT_GLOBAL_REBUILD_OTHER ? inner->text : "of a tensor subclass";
    return make_tensor(pickle, (struct pt_pickled_tensor){.refusal = refusal}, result);
}

bool pt_apply_global(struct pt_pickle *pickle, const struct pt_global *global,
                     const struct pt_objects *arguments, struct pt_object *result)
{
    switch (global->role) {
    case PT_GLOBAL_UNKNOWN:
    case PT_GLOBAL_INERT:
    case PT_GLOBAL_ARRAY:
        *result = (struct pt_object){PT_OBJECT_RESULT, .global = global};
        return true;
    case PT_GLOBAL_DICT:
        return make_dict(pickle, global, arguments, result);
    case PT_GLOBAL_REBUILD_V1:
    case PT_GLOBAL_REBUILD_V2:
    case PT_GLOBAL_REBUILD_V3:
        return rebuild_tensor(pickle, global, arguments, result);
    case PT_GLOBAL_REBUILD_FROM_TYPE:
        return rebuild_from_type(pickle, global, arguments, result);
    case PT_GLOBAL_REBUILD_OTHER:
        return make_tensor(pickle, (struct pt_pickled_tensor){.refusal = global->text}, result);
    case PT_GLOBAL_REBUILD_PARAMETER:
        if (arguments->count != 3U + pt_ends_with(global->name, "_with_state") ||
            (arguments->at->kind != PT_OBJECT_TENSOR && arguments->at->kind != PT_OBJECT_RESULT))
            return refuse_arguments(pickle, global);
        *result = arguments->at[0];
        return true;
    default:
        return refuse_arguments(pickle, global);
    }
}

static bool refuse_whole_model(const struct pt_pickle *pickle, const char *class)
{
    return pt_fail_advised(pickle->arena.findings, PT_UNSUPPORTED_FORMAT, SAVE_STATE_DICT, pickle->file, NULL,
                           "is a whole pickled model, which only its classes can load, such as %s", class);
}

/* ("storage", class, key, device, count). A legacy file adds None, or once a view of the storage. */
bool pt_resolve_persistent_id(struct pt_pickle *pickle, struct pt_object id, struct pt_object *result)
{
    struct pt_findings *findings = pickle->arena.findings;
    size_t count = id.kind == PT_OBJECT_TUPLE ? id.items->count : 0;
    const struct pt_object *at = count ? id.items->at : NULL;
    const char *kind =
        count > 1 && at[0].kind == PT_OBJECT_STRING && at[1].kind == PT_OBJECT_GLOBAL ? at[0].text : "";
    if (pt_equal(kind, "module"))
        return refuse_whole_model(pickle, at[1].global->name);
    if (!pt_equal(kind, "storage") || count < 5 || count > 6 || at[2].kind != PT_OBJECT_STRING ||
        !is_count(at[4]))
        return pt_fail(findings, PT_BAD_HEADER, pickle->file, NULL,
                       "has a pickle with a persistent id that describes no storage");
    if (at[1].global->role != PT_GLOBAL_STORAGE)
        return pt_fail(findings, PT_UNSUPPORTED_TYPE, pickle->file, NULL,
                       "has a storage of the class %s, which packtool does not know", at[1].global->name);
    if (count == 6 && at[5].kind != PT_OBJECT_NONE)
        return pt_fail_advised(findings, PT_UNSUPPORTED_FORMAT, "Load it in torch, and save it again.",
                               pickle->file, NULL,
                               "has a view of a storage, as only the first releases of torch wrote");
    struct pt_storage *storage = pt_pickle_alloc(pickle, 1, sizeof *storage);
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the list holds pointers */
    if (!storage || !PT_PUSH(&pickle->storages, findings, storage))
        return false;
    *storage = (struct pt_storage){at[2].text, .class = at[1].global};
    if (!pt_multiply((uint64_t)at[4].integer, storage->class->width, &storage->size))
        return pt_fail(findings, PT_SIZE_MISMATCH, pickle->file, NULL,
                       "gives the storage %.40s more bytes than a file can have", storage->key);
    *result = (struct pt_object){PT_OBJECT_STORAGE, .storage = storage};
    return true;
}

/* A trainer may keep a loss function, which is a layer too, among its settings. So a layer's class shows a
 * whole model only if the root is an object, or has one for its model. */
static bool is_whole_model(const struct pt_pickle *pickle, struct pt_object root)
{
    bool is_object = root.kind == PT_OBJECT_RESULT;
    for (size_t i = 0; root.kind == PT_OBJECT_DICT && i < root.items->count; i += 2) {
        const struct pt_object *pair = &root.items->at[i];
        is_object |= pair[0].kind == PT_OBJECT_STRING && pair[1].kind == PT_OBJECT_RESULT &&
                     pt_matches_any(pair[0].text, PT_PATTERNS("model", "module", "net", "ema"));
    }
    return is_object && pickle->layer_class;
}

void pt_report_unknown_globals(const struct pt_pickle *pickle)
{
    struct pt_text names = {.findings = pickle->arena.findings};
    for (size_t i = 0; i < pickle->unknown.count; i++)
        pt_text_format(&names, "%s%s", i ? ", " : "", pickle->unknown.items[i]);
    if (pickle->unknown.count > 0)
        pt_report(names.findings, PT_UNSAFE_PICKLE, pickle->file, NULL,
                  "has a pickle that names code which weights do not need: %s%s", pt_text_string(&names),
                  pickle->unknown.count == MOST_UNKNOWN ? ", and perhaps more" : "");
    pt_text_free(&names);
}

bool pt_judge_globals(const struct pt_pickle *pickle, struct pt_object root)
{
    if (is_whole_model(pickle, root))
        return refuse_whole_model(pickle, pickle->layer_class);
    pt_report_unknown_globals(pickle);
    return true;
}
