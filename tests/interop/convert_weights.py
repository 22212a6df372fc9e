"""Usage: convert_weights.py LLAMA_CPP FOLDER...

Runs llama.cpp's converter on each folder, without a tokenizer, and writes FOLDER.gguf. It is a program of its
own because the converter has its own `gguf` package.
"""

import importlib
import sys
from pathlib import Path

sys.path[:1] = [sys.argv[1], f"{sys.argv[1]}/gguf-py"]
conversion = importlib.import_module("conversion")
all_f32 = importlib.import_module("gguf").LlamaFileType.ALL_F32

for folder in map(Path, sys.argv[2:]):
    settings = conversion.ModelBase.load_hparams(folder, is_mistral_format=False)
    maker = conversion.get_model_class(conversion.get_model_architecture(settings, conversion.ModelType.TEXT))
    maker.set_vocab = lambda _: None
    maker.no_mtp = maker.supports_mtp_export
    maker(folder, all_f32, folder.with_suffix(".gguf")).write()
