/* What other people's decoders make of reproducible bytes; golden/known_inputs.h defines the
 * inputs and the digest. Written by scripts/make-known-answers; do not edit. */
#ifndef PT_GOLDEN_KNOWN_ANSWERS_H
#define PT_GOLDEN_KNOWN_ANSWERS_H

#include "geometry/types.h"

enum pt_known_input { PT_EVERY_CODE, PT_RANDOM };

struct pt_known_answer {
    enum pt_type type;
    uint32_t block_elements, block_bytes, blocks;
    enum pt_known_input input;
    uint32_t seed;
    uint64_t digest;
    const char *oracle;
};

/* clang-format off */
static const struct pt_known_answer pt_known_answers[] = {
    {PT_BOOL, 1, 1, 256, PT_EVERY_CODE, 0x0, 0x8e76817ff6d02318, "numpy 2.4.6"},
    {PT_U8, 1, 1, 256, PT_EVERY_CODE, 0x0, 0xf977be1bf8be6a08, "numpy 2.4.6"},
    {PT_I8, 1, 1, 256, PT_EVERY_CODE, 0x0, 0xb5c3dd83e4fb0b3c, "numpy 2.4.6"},
    {PT_I16, 1, 2, 65536, PT_EVERY_CODE, 0x0, 0x08db94fe4d279ab0, "numpy 2.4.6"},
    {PT_U16, 1, 2, 65536, PT_EVERY_CODE, 0x0, 0x27a069fc1aabf708, "numpy 2.4.6"},
    {PT_F16, 1, 2, 65536, PT_EVERY_CODE, 0x0, 0x1f87f165810ea7c5, "numpy 2.4.6"},
    {PT_I32, 1, 4, 262144, PT_RANDOM, 0xbcb65bed, 0xb31d713fb73f2e57, "numpy 2.4.6"},
    {PT_U32, 1, 4, 262144, PT_RANDOM, 0xa98a01f9, 0xc642401e1bb350b8, "numpy 2.4.6"},
    {PT_F32, 1, 4, 262144, PT_RANDOM, 0xb7ea1cd0, 0x08c9040929f04f59, "numpy 2.4.6"},
    {PT_F64, 1, 8, 262144, PT_RANDOM, 0x23fe4da0, 0x7130905fe3beb0bc, "numpy 2.4.6"},
    {PT_I64, 1, 8, 262144, PT_RANDOM, 0x28a20a9d, 0xc4564fb69ca4fad9, "numpy 2.4.6"},
    {PT_U64, 1, 8, 262144, PT_RANDOM, 0x3d9e5089, 0x90270544d0e10686, "numpy 2.4.6"},
    {PT_F8_E5M2, 1, 1, 256, PT_EVERY_CODE, 0x0, 0x6c1e56b6fb09c905, "ml_dtypes 0.7.0"},
    {PT_F8_E4M3, 1, 1, 256, PT_EVERY_CODE, 0x0, 0xdad1d9c50f749ca5, "ml_dtypes 0.7.0"},
    {PT_F8_E8M0, 1, 1, 256, PT_EVERY_CODE, 0x0, 0x6d2c8b41c3f0e5a5, "ml_dtypes 0.7.0"},
    {PT_F8_E4M3FNUZ, 1, 1, 256, PT_EVERY_CODE, 0x0, 0xf51851cb11c63018, "ml_dtypes 0.7.0"},
    {PT_F8_E5M2FNUZ, 1, 1, 256, PT_EVERY_CODE, 0x0, 0x94ae6fc493d49818, "ml_dtypes 0.7.0"},
    {PT_BF16, 1, 2, 65536, PT_EVERY_CODE, 0x0, 0xcf8e09175d8f5ba5, "ml_dtypes 0.7.0"},
    {PT_F4, 2, 1, 256, PT_EVERY_CODE, 0x0, 0xdf15d6745f7ee225, "ml_dtypes 0.7.0"},
    {PT_Q4_0, 32, 18, 8192, PT_RANDOM, 0x6a6d8ba0, 0xa9afdd66610bcff4, "ggml 1.0.0 f5e6915"},
    {PT_Q4_1, 32, 20, 8192, PT_RANDOM, 0x1d6abb36, 0xe5d232764ec5ca0b, "ggml 1.0.0 f5e6915"},
    {PT_Q5_0, 32, 22, 8192, PT_RANDOM, 0x6bafe197, 0x84e229809f416372, "ggml 1.0.0 f5e6915"},
    {PT_Q5_1, 32, 24, 8192, PT_RANDOM, 0x1ca8d101, 0xf8e85f3408d4207c, "ggml 1.0.0 f5e6915"},
    {PT_Q8_0, 32, 34, 8192, PT_RANDOM, 0x637772c4, 0x35bca26524d869fe, "ggml 1.0.0 f5e6915"},
    {PT_Q8_1, 32, 36, 8192, PT_RANDOM, 0x14704252, 0xd4d29e321c793938, "ggml 1.0.0 f5e6915, as Q8_0"},
    {PT_Q2_K, 256, 84, 1024, PT_RANDOM, 0xa9375fa6, 0x2dc7003c48a9fd3e, "ggml 1.0.0 f5e6915"},
    {PT_Q3_K, 256, 110, 1024, PT_RANDOM, 0xa8f53591, 0x3605793d7d5b3150, "ggml 1.0.0 f5e6915"},
    {PT_Q4_K, 256, 144, 1024, PT_RANDOM, 0xadba2314, 0xdf9c44e7764205d5, "ggml 1.0.0 f5e6915"},
    {PT_Q5_K, 256, 176, 1024, PT_RANDOM, 0xac784923, 0xa491ee43e27e5d13, "ggml 1.0.0 f5e6915"},
    {PT_Q6_K, 256, 210, 1024, PT_RANDOM, 0xae3ef77a, 0xb2d6965cd6ce8e01, "ggml 1.0.0 f5e6915"},
    {PT_Q8_K, 256, 292, 1024, PT_RANDOM, 0xa4a0da70, 0x0675bbafc45f93f5, "ggml 1.0.0 f5e6915"},
    {PT_IQ2_XXS, 256, 66, 1024, PT_RANDOM, 0x210d688e, 0x6239d24e1c8330c2, "ggml 1.0.0 f5e6915"},
    {PT_IQ2_XS, 256, 74, 1024, PT_RANDOM, 0x212492c9, 0x84bb88159c977bbc, "ggml 1.0.0 f5e6915"},
    {PT_IQ3_XXS, 256, 98, 1024, PT_RANDOM, 0x1c6d413e, 0x905490459746547f, "ggml 1.0.0 f5e6915"},
    {PT_IQ1_S, 256, 50, 1024, PT_RANDOM, 0xa986b90, 0x2332df55b8dace96, "ggml 1.0.0 f5e6915"},
    {PT_IQ4_NL, 32, 18, 8192, PT_RANDOM, 0x95df7537, 0x008120d833ea58d8, "ggml 1.0.0 f5e6915"},
    {PT_IQ3_S, 256, 110, 1024, PT_RANDOM, 0x91cbffe, 0xa51dd9dd9fc0a84f, "ggml 1.0.0 f5e6915"},
    {PT_IQ2_S, 256, 82, 1024, PT_RANDOM, 0x8ded5c9, 0xe04fdc056c5d3734, "ggml 1.0.0 f5e6915"},
    {PT_IQ4_XS, 256, 136, 1024, PT_RANDOM, 0x44fcd15, 0xb2eb82b63b2547c5, "ggml 1.0.0 f5e6915"},
    {PT_IQ1_M, 256, 56, 1024, PT_RANDOM, 0xf09756f3, 0x0c5041500e2d0d49, "ggml 1.0.0 f5e6915"},
    {PT_TQ1_0, 256, 54, 1024, PT_RANDOM, 0x46530841, 0x42a4b3fad36dbd9a, "ggml 1.0.0 f5e6915"},
    {PT_TQ2_0, 256, 66, 1024, PT_RANDOM, 0x4415b618, 0xa4158c154c4e6bea, "ggml 1.0.0 f5e6915"},
    {PT_MXFP4, 32, 17, 8192, PT_RANDOM, 0x87e0143b, 0xd9cf93742ba037bc, "ggml 1.0.0 f5e6915"},
    {PT_NVFP4, 64, 36, 4096, PT_RANDOM, 0x209f19d8, 0x5273df273f007e70, "ggml 1.0.0 f5e6915"},
    {PT_Q1_0, 128, 18, 2048, PT_RANDOM, 0x6ca6494b, 0xa0c42147fb4b98a5, "ggml 1.0.0 f5e6915"},
    {PT_Q2_0, 64, 18, 4096, PT_RANDOM, 0x6ee0f712, 0x76543f405277d13c, "ggml 1.0.0 f5e6915"},
};
/* clang-format on */

#define PT_KNOWN_ANSWER_COUNT (sizeof pt_known_answers / sizeof pt_known_answers[0])

#endif
