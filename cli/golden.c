#include "cli/report_golden.h"

static struct pt_vector_request request_of(const struct pt_options *options)
{
    struct pt_vector_request request = options->golden;
    request.operation = options->operands[1];
    request.output = options->output;
    request.force = options->force;
    request.tolerance_given = options->tolerance_given;
    request.tolerance = options->tolerance;
    return request;
}

static bool check_options(const struct pt_options *options, struct pt_findings *findings)
{
    struct pt_vector_request request = request_of(options);
    return pt_check_vector_request(&request, findings);
}

static void run(struct pt_outcome *outcome)
{
    struct pt_vectors *vectors = pt_alloc(outcome->findings, 1, sizeof *vectors);
    if (!vectors)
        return;
    outcome->result = vectors;
    pt_make_vectors(&outcome->pack, outcome->run, request_of(outcome->options), vectors);
    outcome->wrote = vectors->wrote;
    outcome->output_bytes = vectors->output_bytes;
}

static void free_result(void *result)
{
    pt_vectors_free(result);
    free(result);
}

const struct pt_command pt_golden_command = {
    .name = "golden",
    .operands = "PACK OP",
    .output = "FILE",
    .output_optional = true,
    .option_groups = PT_OPTIONS_OUTPUT | PT_OPTIONS_RULES | PT_OPTIONS_GOLDEN,
    .purpose = PT_PURPOSE_LOOK,
    .summary = "write known answers for an engine, or check it",
    .description = "Writes a safetensors file with inputs for one operation, its outputs computed in\n"
                   "double precision from the pack's own weights, and a tolerance. The file's\n"
                   "metadata has the formula, the parameters and the tolerance's derivation.\n"
                   "\n"
                   "Run your engine on those inputs, save its outputs under the same names, and give\n"
                   "that file to --check, with the same options or with --input and the first file.\n"
                   "It names the first value that differs, and exits with 1. Outputs in brackets\n"
                   "are optional; they show at which stage a port goes wrong.\n"
                   "\n"
                   "  OP              inputs -> outputs\n"
                   "  linear          x -> y\n"
                   "                  y = Wx + b for the --tensor of any model, in any codec\n"
                   "  compressor      x -> [values scores pooled normalised] entries|pages [decoded]\n"
                   "                  DeepSeek-V4: APE, pooling, RMSNorm, rope and the cache's pages\n"
                   "  attention-keys  -> mask, or raw_first raw_count compressed_count;\n"
                   "                  [attended_count raw_positions compressed_positions\n"
                   "                  frequencies]\n"
                   "                  DeepSeek-V4: the keys that each position may see\n"
                   "  ngram-ids       tokens [history] -> ids [context shard row embedding\n"
                   "                  next_history]\n"
                   "                  Qwen4Exp: the rows of the n-gram table\n"
                   "  ple-conv        x [mask state] -> y [next_state]\n"
                   "                  Qwen4Exp: the dilated causal convolution\n"
                   "  fp8-ds-mla      entries -> pages|decoded, or pages -> decoded\n"
                   "                  the cache's codec alone, byte for byte, on its hardest values\n"
                   "\n"
                   "A value passes if |yours - NAME| <= tolerance * NAME.scale. The tolerance is for\n"
                   "float32, unless --precision or the dtype of your outputs says otherwise.\n",
    .examples = "  packtool golden m.gguf linear --tensor lm_head.weight -o head.safetensors\n"
                "  packtool golden DeepSeek-V4-Flash/ compressor --layer 2 -o want.safetensors\n"
                "  packtool golden DeepSeek-V4-Flash/ compressor --input want.safetensors \\\n"
                "      --check mine.safetensors --precision bf16\n"
                "  packtool golden Qwen3.8-Flash-Next/ ngram-ids --tokens 9707,11,1879 \\\n"
                "      -o ids.safetensors\n",
    .activity = "computing",
    .check_options = check_options,
    .run = run,
    .print_sections = pt_print_golden_sections,
    .print_success = pt_print_golden_success,
    .write_json = pt_write_golden_json,
    .free_result = free_result,
};
