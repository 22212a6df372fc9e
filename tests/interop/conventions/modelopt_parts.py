"""The parts of NVIDIA's Model Optimizer that pack and decode tensors."""

import importlib

from interop.conventions.shared import PACKAGES, do_without, without_init

without_init(
    PACKAGES / "quantisers",
    "modelopt.torch",
    "modelopt.torch.export",
    "modelopt.torch.opt",
    "modelopt.torch.quantization",
    "modelopt.torch.quantization.backends",
    "modelopt.torch.quantization.qtensor",
)
do_without("omegaconf", "pulp", "modelopt.torch.quantization.ggml")

VERSION = importlib.import_module("modelopt").__version__
FP8 = importlib.import_module("modelopt.torch.quantization.qtensor.fp8_tensor").FP8QTensor
MXFP4 = importlib.import_module("modelopt.torch.quantization.qtensor.mxfp4_tensor").MXFP4QTensor
NVFP4 = importlib.import_module("modelopt.torch.quantization.qtensor.nvfp4_tensor").NVFP4QTensor
