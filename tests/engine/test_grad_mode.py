"""The contexts that control graph recording."""

import threading

import pytest

import microgrift as mg
from microgrift import Parameter, Value
from microgrift.engine import enable_grad, inference_mode


def test_no_grad_affects_only_the_current_thread():
    results = []
    with mg.no_grad():
        thread = threading.Thread(target=lambda: results.append(Value(1) * 2))
        thread.start()
        thread.join()
        results.append(Value(1) * 2)
    assert [result.op and result.op.name for result in results] == ["*", None]


def test_no_grad_restores_the_mode_after_an_exception():
    with pytest.raises(KeyError), mg.no_grad():
        raise KeyError
    assert (Value(1) * 2).requires_grad


def test_enable_grad_overrides_no_grad_until_it_exits():
    with mg.no_grad():
        with enable_grad():
            assert (Value(1) * 2).requires_grad
        assert not (Value(1) * 2).requires_grad


def test_inference_mode_does_not_update_in_place():
    result = parameter = Parameter(1.0)
    with inference_mode():
        result += 1
    assert (parameter.data, result.data, result.requires_grad) == (1, 2, False)
