/* Every finding code: X(constant, stable name, kind, status, what to do next).
 * The status is the one that it gives as an error. docs/findings.md lists the same codes. */
#ifndef PT_BASE_FINDING_CODES_H
#define PT_BASE_FINDING_CODES_H

#define PT_ADVICE_DOWNLOAD "Download the file again."
#define PT_ADVICE_REVISION \
    "The config may be another model's. Download it and the weights again, from one revision."
#define PT_ADVICE_RULES \
    PT_ADVICE_REVISION " If the author departs from the family on purpose, add --no-family-rules."
#define PT_ADVICE_SHARDS "Download the index and every part again, from one revision of the model."
#define PT_ADVICE_CONTAINER "Copy the container again, or import its source again."
#define PT_ADVICE_OUR_FAULT \
    "The fault is in packtool or this machine, not the pack. Try --cpu portable, and report it."

/* clang-format off */
#define PT_FINDING_CODES(X) \
    X(TRUNCATED, "truncated", ERROR, DAMAGED, PT_ADVICE_DOWNLOAD) \
    X(TRAILING_BYTES, "trailing-bytes", ERROR, DAMAGED, PT_ADVICE_DOWNLOAD) \
    X(NOT_WEIGHTS, "not-weights", ERROR, DAMAGED, "Download the file itself; in a Git clone, run `git lfs pull`.") \
    X(UNFINISHED_DOWNLOAD, "unfinished-download", ERROR, DAMAGED, "Run the download again, and let it finish.") \
    X(BAD_HEADER, "bad-header", ERROR, DAMAGED, PT_ADVICE_DOWNLOAD) \
    X(DUPLICATE_KEY, "duplicate-key", ERROR, DAMAGED, "Have the file written again with each key once.") \
    X(DUPLICATE_TENSOR, "duplicate-tensor", ERROR, DAMAGED, "Get a copy of the model that holds each tensor once.") \
    X(SIZE_MISMATCH, "size-mismatch", ERROR, DAMAGED, PT_ADVICE_DOWNLOAD) \
    X(BAD_OFFSET, "bad-offset", ERROR, DAMAGED, PT_ADVICE_DOWNLOAD) \
    X(MISSING_FILE, "missing-file", ERROR, DAMAGED, "Download the missing file into the same folder.") \
    X(BAD_INDEX, "bad-index", ERROR, DAMAGED, PT_ADVICE_DOWNLOAD) \
    X(INDEX_MISMATCH, "index-mismatch", ERROR, DAMAGED, PT_ADVICE_SHARDS " If only the index is stale, move it away: the shards are then found by their names.") \
    X(SHARD_MISMATCH, "shard-mismatch", ERROR, DAMAGED, PT_ADVICE_SHARDS) \
    X(UNSAFE_PATH, "unsafe-path", ERROR, DAMAGED, "Do not use this pack: no honest one names a file outside its folder.") \
    X(BAD_CONFIG, "bad-config", ERROR, DAMAGED, "Correct the setting, or download the file again.") \
    X(WITNESS_CONFLICT, "witness-conflict", ERROR, DAMAGED, PT_ADVICE_REVISION) \
    X(SHAPE_MISMATCH, "shape-mismatch", ERROR, DAMAGED, PT_ADVICE_RULES) \
    X(MISSING_TENSOR, "missing-tensor", ERROR, DAMAGED, PT_ADVICE_REVISION) \
    X(MISPLACED_TENSOR, "misplaced-tensor", ERROR, DAMAGED, PT_ADVICE_RULES) \
    X(BAD_ROUTING, "bad-routing", ERROR, DAMAGED, "If experts were pruned, the table was not renumbered. Get a release that has it right.") \
    X(MISSING_ANCHOR, "missing-anchor", ERROR, DAMAGED, PT_ADVICE_REVISION) \
    X(BAD_QUANTISATION, "bad-quantisation", ERROR, DAMAGED, PT_ADVICE_REVISION) \
    X(BAD_GRAPH, "bad-graph", ERROR, DAMAGED, PT_ADVICE_DOWNLOAD) \
    X(BAD_CONTAINER, "bad-container", ERROR, DAMAGED, PT_ADVICE_CONTAINER) \
    X(DIGEST_MISMATCH, "digest-mismatch", ERROR, DAMAGED, PT_ADVICE_CONTAINER) \
    X(ORIGIN_MISMATCH, "origin-mismatch", ERROR, DAMAGED, "Delete the file, and download it again. If you changed it on purpose, add --no-origin.") \
    X(BAD_ARCHIVE, "bad-archive", ERROR, DAMAGED, PT_ADVICE_DOWNLOAD) \
    X(CRC_MISMATCH, "crc-mismatch", ERROR, DAMAGED, PT_ADVICE_DOWNLOAD) \
    X(EDITED_FILE, "edited-file", ERROR, DAMAGED, "If you do not need your version, add --force to replace it.") \
    X(LOCK_MISMATCH, "lock-mismatch", ERROR, DAMAGED, "If the change is meant, record it with --update-lock.") \
    X(DIFFERENT, "different", ERROR, DAMAGED, "If the difference is expected, allow it with --tolerance.") \
    X(BAD_TOKENIZER, "bad-tokenizer", ERROR, DAMAGED, "Download the tokenizer's files again, or export with --no-tokenizer.") \
    X(NOT_A_PACK, "not-a-pack", ERROR, UNSUPPORTED, "Name a model's folder, a weight file or a container.") \
    X(UNSUPPORTED_FORMAT, "unsupported-format", ERROR, UNSUPPORTED, "Look for a safetensors or GGUF release of the model.") \
    X(UNSAFE_PICKLE, "unsafe-pickle", REFUSAL, UNSUPPORTED, "Python would run that on loading the file. packtool runs nothing, so --allow unsafe-pickle takes the weights safely.") \
    X(MODEL_SLICE, "model-slice", REFUSAL, UNSUPPORTED, "Join the slices with the trainer's own converter, or get the model in transformers' format.") \
    X(UNSUPPORTED_LINE, "unsupported-line", ERROR, UNSUPPORTED, "Look for a 1.8 or 1.9 NPU pack, or a 1.7 hybrid, of the model; docs/formats/npu.md lists what is read.") \
    X(UNSUPPORTED_ARCHIVE, "unsupported-archive", ERROR, UNSUPPORTED, "Unpack it with the program that made it, and name the folder.") \
    X(NEWER_VERSION, "newer-version", ERROR, UNSUPPORTED, "Use a newer packtool.") \
    X(UNSUPPORTED_TYPE, "unsupported-type", ERROR, UNSUPPORTED, "Use the program that wrote the file, or get the model in a standard type.") \
    X(LIMIT_EXCEEDED, "limit-exceeded", ERROR, UNSUPPORTED, "The limits are in docs/limits.md. Report a real pack that passes one.") \
    X(SEVERAL_PACKS, "several-packs", ERROR, UNSUPPORTED, "Choose one with --select NAME, or take them all with `packtool batch`.") \
    X(NOT_A_CONTAINER, "not-a-container", ERROR, UNSUPPORTED, "Give restore a container that `packtool import` wrote.") \
    X(UNDECODABLE, "undecodable", ERROR, UNSUPPORTED, "Use the program that wrote the tensor; import and restore keep its bytes.") \
    X(UNSUPPORTED_TOKENIZER, "unsupported-tokenizer", ERROR, UNSUPPORTED, "With --no-tokenizer the export runs on token ids.") \
    X(UNKNOWN_PRE_TOKENIZER, "unknown-pre-tokenizer", ERROR, UNSUPPORTED, "If llama.cpp has a name for it, give that with --pre NAME; or export with --no-tokenizer.") \
    X(NOT_EXPORTABLE, "not-exportable", ERROR, UNSUPPORTED, "--to safetensors holds any family and setting; docs/export.md says what GGUF does.") \
    X(WOULD_ROUND, "would-round", ERROR, UNSUPPORTED, "Use --type auto or --type f32.") \
    X(SIZE_TOO_SMALL, "size-too-small", ERROR, UNSUPPORTED, "Allow at least that much, or take a smaller model.") \
    X(NOT_APPLICABLE, "not-applicable", ERROR, UNSUPPORTED, "`packtool golden --help` says which models each operation is for.") \
    X(USAGE, "usage", ERROR, USAGE, "See `packtool --help`.") \
    X(UNKNOWN_ORIGIN, "unknown-origin", ERROR, USAGE, "Name its repository with --against hf://ORG/NAME.") \
    X(NO_SUCH_TENSOR, "no-such-tensor", ERROR, USAGE, "`packtool measure PACK --tensors` lists the names.") \
    X(BAD_VECTORS, "bad-vectors", ERROR, USAGE, "`packtool golden --help` lists each operation's inputs and outputs.") \
    X(BAD_IMATRIX, "bad-imatrix", ERROR, USAGE, "--imatrix takes a file that llama-imatrix wrote. Download it again, or make it anew.") \
    X(BAD_EDIT, "bad-edit", ERROR, USAGE, "docs/metadata.md says what each kind of key takes.") \
    X(BAD_LIST, "bad-list", ERROR, USAGE, "A list is text with one path a line; docs/batch.md has the rules.") \
    X(BAD_LOCK, "bad-lock", ERROR, USAGE, "Take the file from version control again, or delete it to record every pack anew.") \
    X(BAD_DESCRIPTION, "bad-description", ERROR, USAGE, "docs/descriptions.md explains each member of a description.") \
    X(IO_ERROR, "io-error", ERROR, ERROR, "Check the path, its permissions and the free space.") \
    X(OFFLINE, "offline", ERROR, ERROR, "Unset it, or name a model in the cache as ORG/NAME, without hf://.") \
    X(NETWORK_ERROR, "network-error", ERROR, ERROR, "Check the connection, the proxy and HF_ENDPOINT, and run the command again.") \
    X(NOT_ON_HUB, "not-on-hub", ERROR, ERROR, "Check its spelling on the model's page.") \
    X(GATED_MODEL, "gated-model", ERROR, ERROR, "Accept the terms on the model's page, and put that account's token in HF_TOKEN.") \
    X(HUB_REFUSED, "hub-refused", ERROR, ERROR, "Make a token that may read the repository, and put it in HF_TOKEN.") \
    X(OUT_OF_MEMORY, "out-of-memory", ERROR, ERROR, "Free some memory, or use fewer --threads.") \
    X(OUTPUT_EXISTS, "output-exists", ERROR, ERROR, "Choose another name, or add --force to replace it.") \
    X(BAD_OUTPUT, "bad-output", ERROR, ERROR, "Give -o another name.") \
    X(SOURCE_CHANGED, "source-changed", ERROR, ERROR, "Wait until nothing writes to the file, then run again.") \
    X(NO_DEVICE, "no-device", ERROR, ERROR, "Leave the option out, and packtool uses what this machine has.") \
    X(DEVICE_ERROR, "device-error", ERROR, ERROR, "Run it again with --reference cpu, and check the GPU and its driver.") \
    X(NO_SPACE, "no-space", ERROR, ERROR, "Free some space, or give -o a path on another disk.") \
    X(INTERRUPTED, "interrupted", ERROR, ERROR, "Run the command again.") \
    X(ROUND_TRIP_MISMATCH, "round-trip-mismatch", ERROR, ERROR, PT_ADVICE_OUR_FAULT) \
    X(VALUE_MISMATCH, "value-mismatch", ERROR, ERROR, PT_ADVICE_OUR_FAULT) \
    X(NON_FINITE, "non-finite", BREAK, DAMAGED, "Download the file again. If it is your own, the training or the conversion overflowed.") \
    X(HUGE_VALUE, "huge-value", SIGN, DAMAGED, "One changed bit does that. Download the file again.") \
    X(ALL_ZERO, "all-zero", WARNING, DAMAGED, "An unfinished download can leave zeros. Compare the file's SHA-256 with the publisher's.") \
    X(ZERO_RUN, "zero-run", SIGN, DAMAGED, "An unfinished download leaves zeros. Download the file again.") \
    X(TIED_HEAD_DIFFERS, "tied-head-differs", DOUBT, DAMAGED, "Loaders differ on which they use. If the head was trained apart, set tie_word_embeddings to false.") \
    X(EXTRA_BYTES, "extra-bytes", SIGN, DAMAGED, "A download that was resumed at the wrong place grows so. Download the file again.") \
    X(NONZERO_PADDING, "nonzero-padding", WARNING, DAMAGED, "The bytes are kept and restored. Compare the file's SHA-256 with the publisher's.") \
    X(ODD_CODES, "odd-codes", DOUBT, DAMAGED, "The weights may be packed in a way that packtool does not know. Check them before use.") \
    X(SECOND_COPY_DIFFERS, "second-copy-differs", SIGN, DAMAGED, "One of the files is damaged. Download both again.") \
    X(UNREADABLE_WITNESS, "unreadable-witness", WARNING, DAMAGED, "The weights do not depend on it. Download the file again for one more cross-check.") \
    X(AMBIGUOUS_ZEROS, "ambiguous-zeros", DOUBT, DAMAGED, "Those groups may be wrong in every engine. Prefer a gptq_v2 release of the model.") \
    X(FOREIGN_CODEC, "foreign-codec", WARNING, DAMAGED, "The values are right as packtool reads them. `packtool export PACK --like STOCK` writes what FastFlowLM reads.") \
    X(CODEBOOK_DIFFERS, "codebook-differs", WARNING, DAMAGED, "The tensor's own marker decides. A pack spliced from several conversions looks like this.") \
    X(SIZE_UNCONFIRMED, "size-unconfirmed", DOUBT, UNSUPPORTED, "Check that config.json is the model's own. Rows or columns past the true size decode to noise; cut them before use.") \
    X(BAD_SIDE_FILE, "bad-side-file", BREAK, DAMAGED, "Download the file again, or correct it if you edited it.") \
    X(CHANGED_SIDE_FILE, "changed-side-file", WARNING, DAMAGED, "Unless you edited the file, delete it and download it again.") \
    X(NONSTANDARD_GGUF, "nonstandard-gguf", WARNING, DAMAGED, "packtool reads the file exactly; llama.cpp needs it written again.") \
    X(IGNORED_SETTING, "ignored-setting", REFUSAL, UNSUPPORTED, "The export would compute something else than its source. --to safetensors keeps every setting.") \
    X(STALE_LOCK, "stale-lock", WARNING, DAMAGED, "If the pack is meant to be gone, drop it with --update-lock.") \
    X(NO_PROJECTOR, "no-projector", WARNING, UNSUPPORTED, "So only the language model is written. --no-mmproj asks for just that.") \
    X(UNUSED_FAMILY, "unused-family", WARNING, USAGE, "Check its model_type, gguf and serves_when.") \
    X(PASSED_OVER, "passed-over", WARNING, DAMAGED, "If it holds a model, finish its download or unpack it. If not, move it out of the folder.") \
    X(UNMERGED_ADAPTER, "unmerged-adapter", DOUBT, UNSUPPORTED, "Merge the adapter with `packtool export BASE --adapter ADAPTER`.") \
    X(UNKNOWN_VECTOR, "unknown-vector", WARNING, USAGE, "Check its spelling: `packtool golden --help` lists each operation's inputs and outputs.") \
    X(DISTRUSTED_DEVICE, "distrusted-device", WARNING, ERROR, "The CPU reference was used instead. Check the GPU and its driver.") \
    X(UNKNOWN_CONVENTION, "unknown-convention", WARNING, UNSUPPORTED, "The pack imports and restores, but its quantised weights cannot be decoded.") \
    X(MISSING_LAYERS, "missing-layers", BREAK, DAMAGED, PT_ADVICE_REVISION) \
    X(DROPPED_TENSOR, "dropped-tensor", REFUSAL, UNSUPPORTED, "Without it the export is another model. Export to the source's own format, which keeps every tensor.") \
    X(DROPPED_FILE, "dropped-file", REFUSAL, UNSUPPORTED, "Without it the export may be another model. --to safetensors keeps the file.") \
    X(UNLOADABLE, "unloadable", REFUSAL, UNSUPPORTED, "Use the program that wrote the pack, or convert the original model.") \
    X(BAD_ADAPTER, "bad-adapter", ERROR, DAMAGED, "Download it again, or take its config and its weights from one checkpoint.") \
    X(WRONG_ADAPTER, "wrong-adapter", ERROR, UNSUPPORTED, "It was trained on another model. Give the one that base_model_name_or_path names in its config.") \
    X(UNSUPPORTED_ADAPTER, "unsupported-adapter", ERROR, UNSUPPORTED, "If PEFT can merge it, with merge_and_unload(), export that result.") \
    X(OTHER_BASE, "other-base", REFUSAL, UNSUPPORTED, "An adapter is right only on the weights that it was trained on. Give that base.") \
    X(WRONG_IMATRIX, "wrong-imatrix", REFUSAL, UNSUPPORTED, "It was made for another model. Use this model's own, or leave --imatrix out.") \
    X(WRONG_TOKENIZER, "wrong-tokenizer", REFUSAL, UNSUPPORTED, "Use the tokenizer that the model was trained with.") \
    X(UNLIKE_STOCK, "unlike-stock", REFUSAL, UNSUPPORTED, "FastFlowLM's kernels are compiled for the stock model. Give --like the one that this model was tuned from.") \
    X(OWN_RUNTIME, "own-runtime", DOUBT, UNSUPPORTED, "Only the program that wrote the pack runs it correctly. Export the unquantised model instead.") \
    X(DIFFERENT_SETTING, "different-setting", REFUSAL, DAMAGED, "To compare the weights alone, give --allow different-setting.") \
    X(UNKNOWN_FAMILY, "unknown-family", NOTE, OK, NULL) \
    X(RULES_WAIVED, "rules-waived", NOTE, OK, NULL) \
    X(SUPPLIED_FAMILY, "supplied-family", NOTE, OK, NULL) \
    X(EXTRA_TENSOR, "extra-tensor", NOTE, OK, NULL) \
    X(FOREIGN_LAYOUT, "foreign-layout", NOTE, OK, NULL) \
    X(NO_FLOAT32, "no-float32", NOTE, OK, NULL) \
    X(LEFT_OUT, "left-out", NOTE, OK, NULL) \
    X(SUPERSEDED, "superseded", NOTE, OK, NULL) \
    X(OVERSIZE_PART, "oversize-part", NOTE, OK, NULL) \
    X(ASSUMED_SETTING, "assumed-setting", NOTE, OK, NULL) \
    X(RUNTIME, "runtime", NOTE, OK, NULL) \
    X(EDITED, "edited", NOTE, OK, NULL) \
    X(NO_INDEX, "no-index", NOTE, OK, NULL)
/* clang-format on */

#endif
