#include "tests/support/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void free_command(void *memory)
{
    cJSON_Delete(((struct command *)memory)->json);
}

struct command *start_packtool(const char *const *arguments, void (*prepare)(void))
{
    size_t count = 0;
    while (arguments[count])
        count++;
    char **argv = scratch_alloc((count + 2) * sizeof *argv);
    argv[0] = text("packtool");
    memcpy(argv + 1, arguments, count * sizeof *argv);

    struct command *command = scratch_object(sizeof *command, free_command);
    command->out_fd = memfd_create("stdout", MFD_CLOEXEC);
    command->err_fd = memfd_create("stderr", MFD_CLOEXEC);
    fflush(NULL);
    command->pid = fork();
    if (command->out_fd < 0 || command->err_fd < 0 || command->pid < 0)
        die("cannot start packtool");
    if (command->pid == 0) {
        dup2(command->out_fd, STDOUT_FILENO);
        dup2(command->err_fd, STDERR_FILENO);
        if (prepare)
            prepare();
        execv(PACKTOOL_PATH, argv);
        _exit(127);
    }
    return command;
}

static const char *take_output(int fd)
{
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    char *output = scratch_alloc(size + 1);
    if (pread(fd, output, size, 0) != (ssize_t)size || close(fd) != 0)
        die("cannot read packtool's output");
    return output;
}

struct command *finish_packtool(struct command *command)
{
    int status = 0;
    if (waitpid(command->pid, &status, 0) < 0)
        die("cannot wait for packtool");
    command->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    command->out = take_output(command->out_fd);
    command->err = take_output(command->err_fd);
    command->json = cJSON_ParseWithOpts(command->out, NULL, true);
    return command;
}

static void delete_json(void *holder)
{
    cJSON_Delete(*(cJSON **)holder);
}

const cJSON *parse_json(const void *json, size_t size)
{
    cJSON **holder = scratch_object(sizeof(cJSON *), delete_json);
    return *holder = cJSON_ParseWithLength(json, size);
}

const cJSON *read_json(const char *path)
{
    struct bytes file = read_file(path);
    return parse_json(file.data, file.size);
}

const cJSON *json_at(const cJSON *json, const char *path)
{
    char *rest = text("%s", path);
    for (const char *step = strsep(&rest, "."); step && json; step = strsep(&rest, "."))
        json = cJSON_IsArray(json) ? cJSON_GetArrayItem(json, (int)strtol(step, NULL, 10))
                                   : cJSON_GetObjectItemCaseSensitive(json, step);
    return json;
}

const char *json_text(const cJSON *json, const char *path)
{
    const cJSON *value = json_at(json, path);
    if (!value || cJSON_IsString(value))
        return value ? value->valuestring : NULL;
    char *printed = cJSON_PrintUnformatted(value);
    const char *kept = text("%s", printed);
    cJSON_free(printed);
    return kept;
}

struct command *check_exit(struct place place, struct command *command, int status)
{
    if (command->status != status)
        fail_at(place, "the exit status is %d, not %d\n%.2000s%.2000s", command->status, status, command->out,
                command->err);
    return command;
}
