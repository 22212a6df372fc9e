#include "tests/support/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char temporary_folder[4096];

static void need(bool ok, const char *action, const char *path)
{
    if (!ok)
        die("cannot %s %s: %s", action, path, strerror(errno));
}

void enter_temporary_folder(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(temporary_folder, sizeof temporary_folder, "%s/packtool-test-XXXXXX",
             parent && *parent == '/' ? parent : "/tmp");
    need(mkdtemp(temporary_folder) && chdir(temporary_folder) == 0, "create", temporary_folder);
}

void leave_temporary_folder(void)
{
    need(chdir("/") == 0, "leave", temporary_folder);
    remove_tree(temporary_folder);
}

static void make_parents(const char *path)
{
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        const char *parent = text("%.*s", (int)(slash - path), path);
        need(exists(parent) || mkdir(parent, 0777) == 0, "create", parent);
    }
}

void make_folder(const char *path)
{
    make_parents(text("%s/", path));
}

void make_link(const char *target, const char *path)
{
    make_parents(path);
    need(symlink(target, path) == 0, "link", path);
}

void write_file(const char *path, struct bytes bytes)
{
    make_parents(path);
    unlink(path); /* ext4 flushes a file that is truncated and written again */
    FILE *file = fopen(path, "wb");
    need(file && (!bytes.size || fwrite(bytes.data, bytes.size, 1, file) == 1) && fclose(file) == 0, "write",
         path);
}

void write_text(const char *path, const char *string)
{
    write_file(path, copy_bytes(string, strlen(string)));
}

uint64_t file_size(const char *path)
{
    struct stat status;
    need(stat(path, &status) == 0, "find", path);
    return (uint64_t)status.st_size;
}

struct bytes read_file(const char *path)
{
    struct bytes bytes = copy_bytes(NULL, file_size(path));
    FILE *file = fopen(path, "rb");
    need(file && fread(bytes.data, 1, bytes.size, file) == bytes.size && fclose(file) == 0, "read", path);
    return bytes;
}

char *read_text(const char *path)
{
    return (char *)read_file(path).data;
}

bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the test's own folders */
static void list_into(struct bytes *list, const char *folder, const char *prefix)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    need(count >= 0, "list", folder);
    if (count == 2 && *prefix)
        add_text(list, " %s", prefix);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        const char *path = text("%s/%s", folder, name);
        struct stat status;
        need(lstat(path, &status) == 0, "find", path);
        if (!S_ISDIR(status.st_mode))
            add_text(list, " %s%s", prefix, name);
        else if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            list_into(list, path, text("%s%s/", prefix, name));
        free(entries[i]);
    }
    free(entries);
}

char *list_files(const char *folder)
{
    struct bytes list = copy_bytes("", 0);
    list_into(&list, folder, "");
    return (char *)list.data + (list.size > 0);
}

void resize_file(const char *path, uint64_t size)
{
    need(truncate(path, (off_t)size) == 0, "resize", path);
}

void patch_file(const char *path, uint64_t offset, const void *data, size_t size)
{
    int fd = open(path, O_WRONLY);
    need(fd >= 0 && pwrite(fd, data, size, (off_t)offset) == (ssize_t)size && close(fd) == 0, "patch", path);
}

void put_zeros(const char *path, uint64_t offset, size_t size)
{
    patch_file(path, offset, scratch_alloc(size), size);
}

void flip_bits(const char *path, uint64_t offset, uint8_t mask)
{
    uint8_t byte = 0;
    int fd = open(path, O_RDONLY);
    need(fd >= 0 && pread(fd, &byte, 1, (off_t)offset) == 1 && close(fd) == 0, "read a byte of", path);
    byte ^= mask;
    patch_file(path, offset, &byte, 1);
}

void edit_text(const char *path, const char *from, const char *to)
{
    write_text(path, replaced(read_text(path), from, to));
}

void copy_file(const char *from, const char *to)
{
    write_file(to, read_file(from));
}

void move_file(const char *from, const char *to)
{
    make_parents(to);
    need(rename(from, to) == 0, "rename", from);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return strcmp(path, ".") == 0 ? 0 : remove(path);
}

void remove_tree(const char *path)
{
    need(!exists(path) || nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0, "remove", path);
}
