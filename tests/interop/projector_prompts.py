"""Usage: projector_prompts.py (ORIGINAL COPY)...

Fails unless each copy's processor and model make of a prompt with a picture what the original's do.
"""

import sys

import numpy as np
import torch

# torchvision's compiled part needs CUDA. No processor uses it, but the package describes these two operators.
for operator in ("nms", "qnms"):
    torch.library.define(f"torchvision::{operator}", "(Tensor boxes, Tensor scores, float limit) -> Tensor")

import transformers  # noqa: E402


def answer(folder: str) -> dict[str, torch.Tensor]:
    processor = transformers.AutoProcessor.from_pretrained(folder)
    image = np.random.default_rng(1).integers(0, 256, (61, 83, 3), np.uint8)
    inputs = processor(text=f"ab{processor.image_token}ba", images=image, return_tensors="pt")
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    assert (inputs["input_ids"] == model.config.image_token_id).sum() > 1
    with torch.no_grad():
        return {**inputs, "logits": model(**inputs).logits}


if __name__ == "__main__":
    for original, copy in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        print(copy, file=sys.stderr)
        torch.testing.assert_close(answer(copy), answer(original), rtol=1e-4, atol=1e-4)
