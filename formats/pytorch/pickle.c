/* The stack machine. It never recurses, and all that it allocates counts against one limit. */
#include "formats/pytorch/pickle.h"

#include <inttypes.h>

enum { NEWEST_PROTOCOL = 5, MAX_LINE_BYTES = 256, MEMO_SLACK = 256 };

/* Under the names that Python's pickletools gives them. */
enum opcode {
    MARK = 0x28,
    EMPTY_TUPLE = 0x29,
    STOP = 0x2E,
    BINBYTES = 0x42,
    SHORT_BINBYTES = 0x43,
    BINFLOAT = 0x47,
    BININT = 0x4A,
    BININT1 = 0x4B,
    BININT2 = 0x4D,
    NONE = 0x4E,
    BINPERSID = 0x51,
    REDUCE = 0x52,
    BINSTRING = 0x54,
    SHORT_BINSTRING = 0x55,
    BINUNICODE = 0x58,
    EMPTY_LIST = 0x5D,
    APPEND = 0x61,
    BUILD = 0x62,
    GLOBAL = 0x63,
    APPENDS = 0x65,
    BINGET = 0x68,
    INST = 0x69,
    LONG_BINGET = 0x6A,
    BINPUT = 0x71,
    LONG_BINPUT = 0x72,
    SETITEM = 0x73,
    TUPLE = 0x74,
    SETITEMS = 0x75,
    EMPTY_DICT = 0x7D,
    PROTO = 0x80,
    NEWOBJ = 0x81,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8A,
    LONG4 = 0x8B,
    SHORT_BINUNICODE = 0x8C,
    EMPTY_SET = 0x8F,
    ADDITEMS = 0x90,
    FROZENSET = 0x91,
    STACK_GLOBAL = 0x93,
    MEMOIZE = 0x94,
    FRAME = 0x95,
    BYTEARRAY8 = 0x96,
};

/* The rest of Python's. */
static const char *const refused_opcodes[UINT8_MAX + 1] = {[0x30] = "POP",
                                                           [0x31] = "POP_MARK",
                                                           [0x32] = "DUP",
                                                           [0x46] = "FLOAT",
                                                           [0x49] = "INT",
                                                           [0x4C] = "LONG",
                                                           [0x50] = "PERSID",
                                                           [0x53] = "STRING",
                                                           [0x56] = "UNICODE",
                                                           [0x64] = "DICT",
                                                           [0x67] = "GET",
                                                           [INST] = "INST",
                                                           [0x6C] = "LIST",
                                                           [0x6F] = "OBJ",
                                                           [0x70] = "PUT",
                                                           [0x82] = "EXT1",
                                                           [0x83] = "EXT2",
                                                           [0x84] = "EXT4",
                                                           [0x8D] = "BINUNICODE8",
                                                           [0x8E] = "BINBYTES8",
                                                           [0x92] = "NEWOBJ_EX",
                                                           [0x97] = "NEXT_BUFFER",
                                                           [0x98] = "READONLY_BUFFER"};

struct memo_entry {
    bool is_set;
    struct pt_object object;
};

struct machine {
    struct pt_pickle *pickle;
    struct pt_cursor *cursor;
    struct pt_findings *findings;
    uint64_t start, opcode_at;
    struct pt_objects stack, marks;
    PT_LIST(struct memo_entry) memo;
    uint64_t puts; /* how many entries of the memo are set */
};

bool pt_pickle_charge(struct pt_pickle *pickle, uint64_t count, size_t size)
{
    if (count > (PT_MAX_PICKLE_MEMORY - pickle->memory) / size)
        return pt_fail(pickle->arena.findings, PT_LIMIT_EXCEEDED, pickle->file, NULL,
                       "has a pickle whose values would take more than %" PRIu64 " bytes of memory",
                       PT_MAX_PICKLE_MEMORY);
    pickle->memory += count * size;
    return true;
}

void *pt_pickle_alloc(struct pt_pickle *pickle, uint64_t count, size_t size)
{
    return pt_pickle_charge(pickle, count, size) ? pt_arena_alloc(&pickle->arena, count, size) : NULL;
}

bool pt_pickle_append(struct pt_pickle *pickle, struct pt_objects *to, const struct pt_object *items,
                      size_t count)
{
    if (count > to->capacity - to->count) {
        size_t capacity = PT_MAX(2 * to->capacity, to->count + count);
        struct pt_object *grown = pt_pickle_alloc(pickle, capacity, sizeof *grown);
        if (!grown)
            return false;
        for (size_t i = 0; i < to->count; i++)
            grown[i] = to->at[i];
        *to = (struct pt_objects){grown, to->count, capacity};
    }
    for (size_t i = 0; i < count; i++)
        to->at[to->count++] = items[i];
    return true;
}

void pt_pickle_free(struct pt_pickle *pickle)
{
    free(pickle->storages.items);
    free(pickle->unknown.items);
    pt_arena_free(&pickle->arena);
}

/* An overrun is reported in its place. */
static bool refuse(const struct machine *machine, const char *problem)
{
    return !machine->cursor->stopped && pt_fail(machine->findings, PT_BAD_HEADER, machine->pickle->file, NULL,
                                                "has a broken pickle: the opcode at its byte %" PRIu64 " %s",
                                                machine->opcode_at - machine->start, problem);
}

static bool push(struct machine *machine, struct pt_object object)
{
    return pt_pickle_append(machine->pickle, &machine->stack, &object, 1);
}

static bool push_integer(struct machine *machine, int64_t integer)
{
    return push(machine, (struct pt_object){PT_OBJECT_INTEGER, .integer = integer});
}

/* The top `count` values, of those that lie above the latest mark; else NULL. */
static struct pt_object *top(const struct machine *machine, size_t count)
{
    const struct pt_objects *marks = &machine->marks;
    size_t floor = marks->count ? (size_t)marks->at[marks->count - 1].integer : 0;
    if (machine->stack.count - floor >= count)
        return machine->stack.at + (machine->stack.count - count);
    refuse(machine, "needs more values than there are");
    return NULL;
}

/* Takes the latest mark away, and counts the values above it. */
static bool pop_mark(struct machine *machine, size_t *count)
{
    if (machine->marks.count == 0)
        return refuse(machine, "needs a mark, and there is none");
    *count = machine->stack.count - (size_t)machine->marks.at[--machine->marks.count].integer;
    return true;
}

/* Of the top `count` values. */
static bool make_container(struct machine *machine, enum pt_object_kind kind, size_t count)
{
    struct pt_objects *items = pt_pickle_alloc(machine->pickle, 1, sizeof *items);
    const struct pt_object *values = items && count ? top(machine, count) : NULL;
    if (!items || (count && !(values && pt_pickle_append(machine->pickle, items, values, count))))
        return false;
    machine->stack.count -= count;
    return push(machine, (struct pt_object){kind, .items = items});
}

/* Moves the top `count` values into the one beneath them, which is of `kind` or else unknown. */
static bool fill(struct machine *machine, enum pt_object_kind kind, size_t count)
{
    const struct pt_object *target = top(machine, count + 1);
    if (!target)
        return false;
    if ((target->kind != kind && target->kind != PT_OBJECT_RESULT) || (kind == PT_OBJECT_DICT && count % 2))
        return refuse(machine, "adds items to a value that takes none such");
    machine->stack.count -= count;
    return target->kind != kind || kind == PT_OBJECT_DATA ||
           pt_pickle_append(machine->pickle, target->items, target + 1, count);
}

static bool push_data(struct machine *machine, uint64_t size)
{
    pt_cursor_skip(machine->cursor, size, 1);
    return push(machine, (struct pt_object){.kind = PT_OBJECT_DATA});
}

static bool push_string(struct machine *machine, uint64_t size)
{
    if (size > PT_MAX_NAME_BYTES)
        return push_data(machine, size);
    char *text =
        pt_cursor_has(machine->cursor, size, 1) ? pt_pickle_alloc(machine->pickle, size + 1, 1) : NULL;
    if (!text)
        return false;
    pt_cursor_read(machine->cursor, text, size);
    bool is_text = strlen(text) == size && pt_is_utf8(text, size);
    return push(machine, (struct pt_object){is_text ? PT_OBJECT_STRING : PT_OBJECT_DATA, .text = text});
}

/* In two's complement. */
static bool push_long(struct machine *machine, uint64_t size)
{
    if (size > sizeof(int64_t))
        return push_data(machine, size);
    uint64_t bits = size ? pt_cursor_number(machine->cursor, (unsigned)size) : 0;
    uint64_t sign = size ? (uint64_t)1 << (8 * size - 1) : 0;
    return push_integer(machine, (int64_t)((bits ^ sign) - sign));
}

/* Picklers count their entries up from 0 or 1, so an index cannot lie far beyond the bytes that came before.
 */
static bool put(struct machine *machine, uint64_t index)
{
    const struct pt_object *object = top(machine, 1);
    if (!object)
        return false;
    if (index > machine->opcode_at - machine->start + MEMO_SLACK)
        return refuse(machine, "puts a value at an index of the memo that no pickler would choose");
    while (machine->memo.count <= index) {
        if (!pt_pickle_charge(machine->pickle, 2, sizeof(struct memo_entry)) ||
            !PT_APPEND(&machine->memo, machine->findings))
            return false;
    }
    machine->puts += !machine->memo.items[index].is_set;
    machine->memo.items[index] = (struct memo_entry){true, *object};
    return true;
}

static bool get(struct machine *machine, uint64_t index)
{
    return index < machine->memo.count && machine->memo.items[index].is_set
               ? push(machine, machine->memo.items[index].object)
               : refuse(machine, "gets a value that the memo lacks");
}

static bool read_line(struct machine *machine, char line[MAX_LINE_BYTES])
{
    for (size_t i = 0; i < MAX_LINE_BYTES; i++) {
        line[i] = (char)pt_cursor_number(machine->cursor, 1);
        if (line[i] == '\0')
            break;
        if (line[i] == '\n') {
            line[i] = '\0';
            return true;
        }
    }
    return refuse(machine, "is not followed by the name of a global");
}

static bool push_global(struct machine *machine)
{
    char module[MAX_LINE_BYTES];
    char name[MAX_LINE_BYTES];
    struct pt_object global;
    return read_line(machine, module) && read_line(machine, name) &&
           pt_find_global(machine->pickle, module, name, &global) && push(machine, global);
}

static bool make_global(struct machine *machine)
{
    struct pt_object *names = top(machine, 2);
    if (!names)
        return false;
    if (names[0].kind != PT_OBJECT_STRING || names[1].kind != PT_OBJECT_STRING)
        return refuse(machine, "names a global by values that are not text");
    machine->stack.count--;
    return pt_find_global(machine->pickle, names[0].text, names[1].text, names);
}

static bool call(struct machine *machine, bool only_creates)
{
    struct pt_object *callee = top(machine, 2);
    if (!callee)
        return false;
    if ((callee->kind != PT_OBJECT_GLOBAL && callee->kind != PT_OBJECT_RESULT) ||
        callee[1].kind != PT_OBJECT_TUPLE || (only_creates && callee->global->role > PT_GLOBAL_DICT))
        return refuse(machine, "calls a value that cannot be called so");
    machine->stack.count--;
    return callee->kind == PT_OBJECT_RESULT ||
           pt_apply_global(machine->pickle, callee->global, callee[1].items, callee);
}

/* A state dict's state is its `_metadata`. A tensor's would replace its storage. */
static bool drop_state(struct machine *machine)
{
    const struct pt_object *target = top(machine, 2);
    if (!target)
        return false;
    machine->stack.count--;
    return target->kind == PT_OBJECT_DICT || target->kind == PT_OBJECT_RESULT ||
           (target->kind == PT_OBJECT_TENSOR && target->tensor->refusal) ||
           refuse(machine, "sets the state of a value that has none");
}

/* The globals so far are named too, and INST names one itself. */
static bool refuse_opcode(struct machine *machine, unsigned opcode)
{
    if (!refused_opcodes[opcode])
        return refuse(machine, "is none of Python's");
    if (opcode == INST && !push_global(machine))
        return false;
    pt_report_unknown_globals(machine->pickle);
    return pt_fail_advised(
        machine->findings, PT_UNSUPPORTED_FORMAT,
        "If you trust the file, load it in Python and save its state_dict() again.", machine->pickle->file,
        NULL, "has a pickle with the opcode %s (0x%02X), which torch.save does not write for weights",
        refused_opcodes[opcode], opcode);
}

static bool step(struct machine *machine, unsigned opcode)
{
    struct pt_cursor *cursor = machine->cursor;
    size_t count = 0;
    switch (opcode) {
    case PROTO:
        return pt_cursor_number(cursor, 1) <= NEWEST_PROTOCOL ||
               pt_fail(machine->findings, PT_NEWER_VERSION, machine->pickle->file, NULL,
                       "has a pickle of a protocol after %d", NEWEST_PROTOCOL);
    case FRAME:
        return pt_cursor_has(cursor, pt_cursor_number(cursor, 8), 1);
    case NONE:
        return push(machine, (struct pt_object){.kind = PT_OBJECT_NONE});
    case NEWTRUE:
    case NEWFALSE:
        return push(machine, (struct pt_object){PT_OBJECT_BOOL, .integer = opcode == NEWTRUE});
    case BININT1:
        return push_integer(machine, (int64_t)pt_cursor_number(cursor, 1));
    case BININT2:
        return push_integer(machine, (int64_t)pt_cursor_number(cursor, 2));
    case BININT:
        return push_long(machine, 4);
    case LONG1:
        return push_long(machine, pt_cursor_number(cursor, 1));
    case LONG4:
        return push_long(machine, pt_cursor_number(cursor, 4));
    case BINFLOAT:
        return push_data(machine, sizeof(double));
    case SHORT_BINSTRING:
    case SHORT_BINUNICODE:
        return push_string(machine, pt_cursor_number(cursor, 1));
    case BINSTRING:
    case BINUNICODE:
        return push_string(machine, pt_cursor_number(cursor, 4));
    case SHORT_BINBYTES:
        return push_data(machine, pt_cursor_number(cursor, 1));
    case BINBYTES:
        return push_data(machine, pt_cursor_number(cursor, 4));
    case BYTEARRAY8:
        return push_data(machine, pt_cursor_number(cursor, 8));
    case EMPTY_SET:
        return push_data(machine, 0);
    case MARK:
        return pt_pickle_append(
            machine->pickle, &machine->marks,
            &(struct pt_object){PT_OBJECT_INTEGER, .integer = (int64_t)machine->stack.count}, 1);
    case EMPTY_TUPLE:
        return make_container(machine, PT_OBJECT_TUPLE, 0);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        return make_container(machine, PT_OBJECT_TUPLE, opcode - TUPLE1 + 1);
    case TUPLE:
    case FROZENSET:
        return pop_mark(machine, &count) &&
               make_container(machine, opcode == TUPLE ? PT_OBJECT_TUPLE : PT_OBJECT_DATA, count);
    case EMPTY_LIST:
        return make_container(machine, PT_OBJECT_LIST, 0);
    case EMPTY_DICT:
        return make_container(machine, PT_OBJECT_DICT, 0);
    case APPEND:
        return fill(machine, PT_OBJECT_LIST, 1);
    case APPENDS:
        return pop_mark(machine, &count) && fill(machine, PT_OBJECT_LIST, count);
    case SETITEM:
        return fill(machine, PT_OBJECT_DICT, 2);
    case SETITEMS:
        return pop_mark(machine, &count) && fill(machine, PT_OBJECT_DICT, count);
    case ADDITEMS:
        return pop_mark(machine, &count) && fill(machine, PT_OBJECT_DATA, count);
    case BINPUT:
        return put(machine, pt_cursor_number(cursor, 1));
    case LONG_BINPUT:
        return put(machine, pt_cursor_number(cursor, 4));
    case MEMOIZE:
        return put(machine, machine->puts);
    case BINGET:
        return get(machine, pt_cursor_number(cursor, 1));
    case LONG_BINGET:
        return get(machine, pt_cursor_number(cursor, 4));
    case GLOBAL:
        return push_global(machine);
    case STACK_GLOBAL:
        return make_global(machine);
    case REDUCE:
    case NEWOBJ:
        return call(machine, opcode == NEWOBJ);
    case BUILD:
        return drop_state(machine);
    case BINPERSID: {
        struct pt_object *id = top(machine, 1);
        return id && pt_resolve_persistent_id(machine->pickle, *id, id);
    }
    default:
        return refuse_opcode(machine, opcode);
    }
}

static bool run(struct machine *machine)
{
    struct pt_cursor *cursor = machine->cursor;
    while (cursor->position - machine->start < PT_MAX_PICKLE_BYTES) {
        machine->opcode_at = cursor->position;
        unsigned opcode = (unsigned)pt_cursor_number(cursor, 1);
        if (opcode == STOP)
            return (machine->stack.count == 1 && machine->marks.count == 0) ||
                   refuse(machine, "ends it, but not with one value");
        if (cursor->stopped || !step(machine, opcode))
            return false;
    }
    return pt_fail(machine->findings, PT_LIMIT_EXCEEDED, machine->pickle->file, NULL,
                   "has a pickle of more than %" PRIu64 " bytes", PT_MAX_PICKLE_BYTES);
}

bool pt_read_pickle(struct pt_pickle *pickle, struct pt_cursor *cursor, struct pt_object *root)
{
    struct machine machine = {pickle, cursor, pickle->arena.findings, .start = cursor->position};
    bool ok = run(&machine);
    if (ok)
        *root = machine.stack.at[0];
    else if (cursor->overrun)
        pt_report(machine.findings, PT_TRUNCATED, pickle->file, NULL,
                  "is cut inside its pickle, which ends after %" PRIu64 " bytes",
                  cursor->file->size - machine.start);
    free(machine.memo.items);
    return ok;
}
