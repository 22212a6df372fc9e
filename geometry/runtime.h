/* The part of a family's description that changes no shape: the settings that transformers and llama.cpp run
 * it by, and where the two differ. An export reads it in both directions. */
#ifndef PT_GEOMETRY_RUNTIME_H
#define PT_GEOMETRY_RUNTIME_H

#include <stdbool.h>

/* A number of config.json that has a GGUF key. In these, 0 stands for no value. */
struct pt_scalar {
    const char *name;
    const char *gguf_key; /* under the architecture */
    bool whole;
    double absent;      /* what transformers takes */
    double gguf_absent; /* what llama.cpp takes */
    double gguf_null;   /* what stands for null in GGUF */
    bool optional;
};

/* A setting that llama.cpp has no key for. Values are spelt as in JSON, without quotes. */
struct pt_fixed_setting {
    const char *name;
    const char *absent;
    const char *values[4]; /* that mean what llama.cpp does */
};

enum pt_rope_scaling {
    PT_ROPE_LINEAR = 1 << 0,
    PT_ROPE_YARN = 1 << 1,
    PT_ROPE_LLAMA3 = 1 << 2,
    PT_ROPE_LONGROPE = 1 << 3,
};

enum { PT_USUAL_QUERY_SCALAR = 256 };

struct pt_runtime {
    const char *model_class;
    const char
        *published_code;      /* the module in a publisher's auto_map that transformers took over; or NULL */
    const char *unused_field; /* that the config class has and the model never applies; or NULL */
    struct pt_scalar scalars[6];
    struct pt_fixed_setting fixed[5];

    double local_rope_theta; /* transformers' default, if windowed layers have a base of their own and no
                                scaling */
    unsigned rope_scalings;  /* those that llama.cpp applies */
    bool partial_rotary;

    /* Either every `global_period`th layer sees past the window, or llama.cpp has no window at all. */
    unsigned global_period;
    struct {
        bool exists;
        double absent;
        const char *only_if; /* a switch */
    } ignored_window;

    /* llama.cpp scales attention by the head size, but by width / heads if there are this many layers. 0 if
     * the family has no `query_pre_attn_scalar`. */
    unsigned layers_of_odd_scale;
    enum { PT_HEAD_IF_STORED, PT_HEAD_ALWAYS, PT_HEAD_NEVER } gguf_head;
    bool heads_fill_width; /* llama.cpp takes width / heads for the head size */
    bool takes_output_bias;
    bool overflows_f16; /* its activations do */
};

/* clang-format off */
#define PT_CONTEXT_LENGTH(tokens) {"max_position_embeddings", "context_length", .whole = true, .absent = (tokens)}
#define PT_RMS_EPSILON(epsilon) {"rms_norm_eps", "attention.layer_norm_rms_epsilon", .absent = (epsilon)}
#define PT_SILU {"hidden_act", "silu", {"silu", "swish"}}
#define PT_TANH_GELU(key) {key, "gelu_pytorch_tanh", {"gelu_pytorch_tanh", "gelu_new", "gelu_fast"}}
#define PT_USUAL_SCALINGS (PT_ROPE_LINEAR | PT_ROPE_YARN)
#define PT_LLAMA_SCALINGS (PT_USUAL_SCALINGS | PT_ROPE_LLAMA3 | PT_ROPE_LONGROPE)
#define PT_QWEN_WINDOW {true, 4096, "use_sliding_window"}
/* clang-format on */

#endif
