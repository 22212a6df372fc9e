/* In place of the generated image, where there is no nvcc. */
#include "golden/gpu/runner.h"

const struct pt_gpu_build pt_gpu_build = {.architectures = ""};
