/* Drives hub_mock.py, the mock of the Hugging Face Hub. */
#ifndef PT_TESTS_SUPPORT_HUB_H
#define PT_TESTS_SUPPORT_HUB_H

#include "tests/support/command.h"

#define HUB_TOKEN "hf_mockMember"            /* may read every repository */
#define HUB_STRANGER_TOKEN "hf_mockStranger" /* is valid, but opens no gated or private repository */
#define HUB_WEAK_TOKEN "hf_mockWeak"         /* lacks the permission to read files */
#define HUB_SIGNATURE "mockSignature"        /* is in every signed URL */

/* Points the environment at a mock with no repositories, faults or log, until the test ends. HF_TOKEN is
 * HUB_TOKEN, and HF_HOME is "hf-home" in the working directory. A program's tests share one mock, which stops
 * when the program does. */
void start_hub(void);

/* Commits the folder's files, and gives the commit. `settings` may be "", or "refs=main,v1 access=gated". */
const char *hub_publish(const char *repository, const char *folder, const char *settings);
/* As in "flip file=model.safetensors at=100 times=1". */
void hub_fault(const char *format, ...) PRINTF(1);
/* Forgets the faults and the log. */
void hub_clear(void);
/* Any command of the mock. The result lives in scratch memory. */
const cJSON *hub_command(const char *format, ...) PRINTF(1);

/* The logged requests that meet each of the conditions, as in "host=cdn status=206 token!=". */
const cJSON *hub_requests(const char *conditions);
size_t hub_count(const char *conditions);
/* The bytes that were sent of one file, or with "" of all files. */
uint64_t hub_fetched(const char *file);

#endif
