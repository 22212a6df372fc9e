"""Checks of packtool against upstream's libraries and real models. Run with `scripts/test --interop`."""
