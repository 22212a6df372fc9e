"""Adapters that peft itself has trained, and the checks of what packtool makes of them."""

import pytest

pytest.register_assert_rewrite("interop.adapters.checks")
