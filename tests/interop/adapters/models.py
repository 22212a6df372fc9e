"""Loads and runs a model alike for peft and for the checks."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray


def load(folder: Path, class_name: str = "", *, new_head: bool = False) -> Any:
    """By default in the folder's own class. Another may have no place for a tower or a head."""
    class_name = class_name or transformers.AutoConfig.from_pretrained(folder).architectures[0]
    model, loading = getattr(transformers, class_name).from_pretrained(
        folder,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
    )
    assert new_head or not loading["missing_keys"], f"{folder} lacks {loading['missing_keys']}"
    # On a processor with AVX512-BF16, bitsandbytes would repack its weights and multiply in bfloat16.
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    return model


def outputs_of(model: Any, ids: list[int]) -> NDArray[np.float32]:
    """A language model's logits, a classifier's scores, or an encoder's hidden states."""
    with torch.no_grad():
        values: NDArray[np.float32] = model(input_ids=torch.tensor([ids]), use_cache=False)[0][0].numpy()
    return values
