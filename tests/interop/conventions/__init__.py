"""Quantised safetensors checkpoints, packed and decoded by each convention's own package.

Each `by_*` module is a program: `python -m interop.conventions.by_NAME CHECKPOINT OUTPUT`. They run apart
from the tests and from each other, since their imports are altered, and one package comes in two versions.
"""
