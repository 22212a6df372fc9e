#include "tests/support/hub.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/offline.h"

static struct {
    pid_t pid;
    FILE *commands, *replies;
} mock;

static void stop_mock(void)
{
    fclose(mock.commands);
    fclose(mock.replies);
    waitpid(mock.pid, NULL, 0);
}

static cJSON *read_reply(const char *command)
{
    char *line = NULL;
    size_t capacity = 0;
    if (getline(&line, &capacity, mock.replies) < 0)
        die("the mock Hub did not answer %s", command);
    cJSON *result = cJSON_GetObjectItem(parse_json(line, strlen(line)), "result");
    if (!result)
        die("the mock Hub answered %s with %s", command, line);
    free(line);
    return result;
}

static void launch_mock(void)
{
    int commands[2], replies[2];
    fflush(NULL);
    if (pipe2(commands, O_CLOEXEC) != 0 || pipe2(replies, O_CLOEXEC) != 0 || (mock.pid = fork()) < 0)
        die("cannot start the mock Hub");
    if (mock.pid == 0) {
        dup2(commands[0], STDIN_FILENO);
        dup2(replies[1], STDOUT_FILENO);
        execlp("python3", "python3", "-I", "-S", SOURCE_ROOT "/tests/support/hub_mock.py", (char *)NULL);
        _exit(127);
    }
    close(commands[0]);
    close(replies[1]);
    mock.commands = fdopen(commands[1], "w");
    mock.replies = fdopen(replies[0], "r");
    read_reply("at its start");
    atexit(stop_mock);
}

static cJSON *ask(const char *command)
{
    fprintf(mock.commands, "%s\n", command);
    fflush(mock.commands);
    return read_reply(command);
}

const cJSON *hub_command(const char *format, ...)
{
    char command[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    return ask(command);
}

static const char *absolute(const char *path)
{
    char folder[4096];
    if (!getcwd(folder, sizeof folder))
        die("cannot find the working directory");
    return path[0] == '/' ? path : text("%s/%s", folder, path);
}

static void go_offline(void *memory)
{
    (void)memory;
    unsetenv("HF_HOME");
    stay_offline();
}

void start_hub(void)
{
    if (!mock.pid)
        launch_mock();
    ask("forget");
    hub_clear();

    stay_offline();
    const char *const unset[] = {"HF_TOKEN_PATH",           "HF_HUB_CACHE",
                                 "HUGGINGFACE_HUB_CACHE",   "HF_HUB_ETAG_TIMEOUT",
                                 "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_DISABLE_IMPLICIT_TOKEN"};
    for (size_t i = 0; i < COUNT(unset); i++)
        unsetenv(unset[i]);
    for (const cJSON *variable = ask("environment")->child; variable; variable = variable->next)
        setenv(variable->string, variable->valuestring, 1);
    setenv("HF_HOME", absolute("hf-home"), 1);
    scratch_object(1, go_offline);
}

const char *hub_publish(const char *repository, const char *folder, const char *settings)
{
    return hub_command("publish %s 'folder=%s' %s", repository, absolute(folder), settings)->valuestring;
}

void hub_fault(const char *format, ...)
{
    char fault[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault, sizeof fault, format, arguments);
    va_end(arguments);
    hub_command("fault %s", fault);
}

void hub_clear(void)
{
    ask("clear");
}

const cJSON *hub_requests(const char *conditions)
{
    return hub_command("requests %s", conditions);
}

size_t hub_count(const char *conditions)
{
    return (size_t)cJSON_GetArraySize(hub_requests(conditions));
}

uint64_t hub_fetched(const char *file)
{
    return (uint64_t)hub_command("fetched 'file=%s'", file)->valuedouble;
}
