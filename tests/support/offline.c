#include "tests/support/offline.h"

#include <stdlib.h>

void stay_offline(void)
{
    setenv("HF_HUB_OFFLINE", "1", 1);
    /* Nothing can listen on port 0. */
    setenv("HF_ENDPOINT", "http://127.0.0.1:0", 1);
    setenv("no_proxy", "127.0.0.1", 1);
    unsetenv("HF_TOKEN");
    unsetenv("HUGGING_FACE_HUB_TOKEN");
    setenv("HF_TOKEN_PATH", "/dev/null", 1);
}
