import inspect

import pytest

from microgrift.engine import enable_grad
from microgrift.utils import get_caller_frame, warn_caller


def test_get_caller_frame_skips_a_decorator():
    assert enable_grad()(get_caller_frame)() is inspect.currentframe()


def test_warn_caller_attributes_the_warning_to_the_calling_file():
    with pytest.warns(UserWarning, match="message") as warnings:
        enable_grad()(warn_caller)("message")
    assert [warning.filename for warning in warnings] == [__file__]
