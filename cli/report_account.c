#include "cli/report.h"
#include "cli/terminal.h"

enum { MAX_TYPE_ROWS = 64, NAME_WIDTH = 12, LONGEST_NAME = 28, BAR_WIDTH = 24 };

static int compare_rows(const void *left, const void *right)
{
    const struct pt_account_row *a = left;
    const struct pt_account_row *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : strcmp(a->name, b->name);
}

static struct pt_account_row *row_named(pt_account *account, const char *name, struct pt_findings *findings)
{
    for (size_t i = 0; i < account->count; i++) {
        if (pt_equal(account->items[i].name, name))
            return &account->items[i];
    }
    struct pt_account_row *row = PT_APPEND(account, findings);
    if (row)
        row->name = name;
    return row;
}

static void add_bytes(pt_account *account, const char *name, uint64_t bytes, struct pt_findings *findings)
{
    struct pt_account_row *row = bytes ? row_named(account, name, findings) : NULL;
    if (row)
        row->bytes += bytes;
}

pt_account pt_draw_up_account(const struct pt_pack *pack)
{
    pt_account account = {0};
    uint64_t accounted = 0;
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        if (tensor->slice > 0)
            continue;
        const char *type = account.count < MAX_TYPE_ROWS ? pt_tensor_type_name(tensor) : "other types";
        struct pt_account_row *row = row_named(&account, type, pack->findings);
        if (!row)
            return account;
        uint64_t bytes = pt_pack_source_bytes_of(pack, tensor);
        row->bytes += bytes;
        row->tensors++;
        row->elements += tensor->elements;
        accounted += bytes;
    }
    pt_sort(account.items, account.count, sizeof *account.items, compare_rows);
    for (size_t i = 0; i < pack->overhead.count; i++) {
        add_bytes(&account, pack->overhead.items[i].name, pack->overhead.items[i].bytes, pack->findings);
        accounted += pack->overhead.items[i].bytes;
    }
    uint64_t total = pt_file_map_bytes(&pack->map);
    add_bytes(&account, pt_findings_ok(pack->findings) ? "padding" : "unaccounted",
              total - PT_MIN(total, accounted), pack->findings);
    for (size_t i = 0; i < pack->left_out.count; i++) {
        if (pack->left_out.items[i].second_copy)
            add_bytes(&account, "second copy", pack->left_out.items[i].bytes, pack->findings);
    }
    return account;
}

void pt_print_account(const struct pt_pack *pack)
{
    pt_account account = pt_draw_up_account(pack);
    double total = 0;
    size_t name_width = NAME_WIDTH;
    for (size_t i = 0; i < account.count; i++) {
        total += (double)account.items[i].bytes;
        name_width = PT_MAX(name_width, PT_MIN(strlen(account.items[i].name), (size_t)LONGEST_NAME));
    }
    if (total > 0)
        pt_print_heading("Bytes");
    struct pt_text bar = {.findings = pack->findings};
    for (size_t i = 0; total > 0 && i < account.count; i++) {
        const struct pt_account_row *row = &account.items[i];
        double share = (double)row->bytes / total;
        pt_text_clear(&bar);
        pt_draw_bar(&bar, share, (unsigned)(NAME_WIDTH + BAR_WIDTH - name_width));
        printf("  ");
        pt_print_escaped(stdout, row->name, name_width);
        printf(" %9s %5.1f%%  %s", pt_short_bytes(row->bytes).text, 100 * share, pt_text_string(&bar));
        if (row->elements)
            printf("  %5.2f bits a weight", 8 * (double)row->bytes / (double)row->elements);
        printf("\n");
    }
    pt_text_free(&bar);
    free(account.items);
}
