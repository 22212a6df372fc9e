/* Archives: their bytes as they are, or a list of members, which reaches what lies behind the checksums. */
#include "tests/base/archive/builder.h"
#include "tests/fuzz/entry.h"

static struct bytes weights(void)
{
    write_raw_safetensors("weights", "{\"a\":{\"dtype\":\"U8\",\"shape\":[3],\"data_offsets\":[0,3]}}", 3);
    return read_file("weights");
}

/* A line is a tar's type flag, a name and, after a space, a link's target. Every file holds weights. */
static struct members parse_members(char *list)
{
    struct members members = {0};
    struct bytes data = weights();
    for (char *line; (line = strsep(&list, "\n")) && *line;) {
        struct member member = {.type = *line == '0' ? REGULAR : (enum member_type)(uint8_t)*line};
        line++;
        member.name = strsep(&line, " ");
        member.target = line;
        if (member.type == REGULAR)
            member.data = data;
        add_member(&members, member);
    }
    return members;
}

void write_seeds(void)
{
    static const char *const lists[] = {
        "5m\n0./m/model.safetensors",
        "0blobs/.1\n1blobs/.2 blobs/.1\n2s/r/model.safetensors ../../b/.2\n2b blobs/\n6pipe\n2out /x"};
    for (size_t i = 0; i < COUNT(lists); i++) {
        struct bytes seed = {0};
        put_text(&seed, "list", lists[i]);
        save_seed(seed);
    }
    for (enum form form = 0; form < FORMS; form++) {
        struct members members = parse_members(text("%s", lists[0]));
        struct bytes seed = {0};
        put_bytes(&seed, "a", 0, build_archive(form, &members));
        save_seed(seed);
    }
}

bool run_entry(void)
{
    if (is_file("pack/list") && file_size("pack/list") < 20000) {
        struct members members = parse_members(read_text("pack/list"));
        write_file("built", build_archive(TAR, &members));
    } else if (!is_file("pack/a")) {
        return false;
    }
    struct opened *opened = open_pack(exists("built") ? "built" : "pack/a");
    return opened->ok && (!goes_deep(opened) ||
                          judge(pt_verify_pack(&opened->pack, &opened->run, NULL, &opened->proof), opened));
}
