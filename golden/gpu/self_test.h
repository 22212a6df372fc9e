/* Whether a device decodes rightly. A wrong answer is the device's failure, as PT_GPU_DISTRUSTED. */
#ifndef PT_GOLDEN_GPU_SELF_TEST_H
#define PT_GOLDEN_GPU_SELF_TEST_H

#include "golden/gpu/probes.h"
#include "golden/known_answers.h"

/* What every device goes through when it is opened: two known answers, and the start of every probe. */
bool pt_gpu_self_test(struct pt_gpu *gpu);

/* The device's values have the digest that the upstream library's had. */
bool pt_gpu_check_known_answer(struct pt_gpu *gpu, const struct pt_known_answer *answer);
/* The digests of the probe's values equal those of the CPU reference. */
bool pt_gpu_check_probe(struct pt_gpu *gpu, const struct pt_probe *probe);

#endif
