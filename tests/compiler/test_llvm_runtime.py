"""The native backend on unusual inputs, in threads, at its size limits, and without llvmlite."""

import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgrift as mg
from microgrift import Value
from tests.helpers.compilation import assert_matches_eager, compile_without_fallback
from tests.helpers.dependencies import import_optional
from tests.helpers.op_samples import reduce_to_scalar


@pytest.fixture
def runtime():
    import_optional("llvmlite")
    return import_optional("microgrift.compiler.backends.llvm.runtime")


def compile_natively(f):
    return compile_without_fallback(f, backend="llvm")


MATRIX = np.arange(15.0).reshape(5, 3) % 4
ARRAYS = {
    **{dtype: MATRIX.astype(dtype) for dtype in ("i1", "i2", "i4", "i8", "u1", "u8", "?")},
    **{dtype: MATRIX.astype(dtype) for dtype in ("f2", "f4", "g", ">f8", ">f4", ">i4", ">i8")},
    "strided": np.tile(MATRIX, (2, 2))[::-2, ::2],
    "fortran": np.asfortranarray(MATRIX),
    "read-only": np.broadcast_to(MATRIX[0], (5, 3)),
    "unaligned": np.frombuffer(b"\0" + MATRIX.tobytes(), offset=1).reshape(5, 3),
    "empty": MATRIX[:0],
}


@pytest.mark.parametrize("is_constant", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ARRAYS)
def test_program_accepts_array(name, is_constant):
    w, array = Value([0.5, -1.0, 2.0]), ARRAYS[name]

    def compute_loss(x=array):
        return (x @ w).sum() + (w * x).sum() + (w * (x > 1)).sum()

    inputs = [] if is_constant else [array]
    assert_matches_eager(compile_natively(compute_loss), compute_loss, [w], *inputs)


def test_program_accepts_python_scalars(runtime):
    w = Value(2.0)
    program = mg.compile(lambda n: w * (n * n), backend="llvm")
    for n in (3, 2**40, 2**70, True, 0.5, np.float32(0.5)):
        assert program(n) == 2.0 * n * n


def test_program_follows_new_shapes():
    w = Value([0.5, -1.0, 2.0])

    def compute_loss(x):
        return (x @ w).sum()

    program = compile_natively(compute_loss)
    for x in (MATRIX, MATRIX[:2], MATRIX[:0], MATRIX[0], MATRIX + 1, MATRIX.tolist()):
        assert_matches_eager(program, compute_loss, [w], x)


INDEXERS = {
    "rows": lambda w, i: w[i],
    "columns": lambda w, i: w.T[:, i],
    "elements": lambda w, i: w[i, [0, 1, 1]],
    "outer": lambda w, i: w[i[:, None], [0, 1]],
    "scalar": lambda w, i: w[i[2]],
    "reversed": lambda w, i: w[::-1, ::-1][i],
}


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["i8", "i4", "i1", ">i8"])
@pytest.mark.parametrize("name", INDEXERS)
def test_index_is_bounds_checked(name, dtype):
    w = Value(MATRIX)
    compute_loss = reduce_to_scalar(lambda i: INDEXERS[name](w, i))
    program = compile_natively(compute_loss)
    for indices in ([0, 4, 4], [-1, 4, -5]):
        assert_matches_eager(program, compute_loss, [w], np.array(indices, dtype))
    w.grad = 0
    for index in (5, -6, np.iinfo(dtype).max, np.iinfo(dtype).min):
        with pytest.raises(IndexError, match="out of bounds"):
            program(np.array([0, 1, index], dtype))
    assert not w.grad.any()
    assert_matches_eager(program, compute_loss, [w], np.array([1, 2, 3], dtype))


@pytest.mark.parametrize("shape", [(5, 3), (5, 0)])
def test_index_of_python_int_is_bounds_checked(shape):
    w = Value(np.ones(shape))
    program = compile_natively(lambda i: w[i].sum())
    assert program(4) == program(-5) == shape[1]
    for index in (5, -6, 2**62):
        with pytest.raises(IndexError):
            program(index)


def test_program_calls_user_op_between_native_segments():
    w = Value([0.5, -1.0])
    cube = mg.Op("cube", lambda x: x**3, lambda g, out, x: 3 * g * x * x)

    def compute_loss(x):
        return cube(np.cumsum(w * x) + 1).tanh().sum()

    program = compile_natively(compute_loss)
    for x in ([1.0, 2.0], [0.25, -1.0]):
        assert_matches_eager(program, compute_loss, [w], x)
    assert program.llvm_ir.count("@segment") > 1


def test_program_raises_error_of_user_op():
    def require_positive(x):
        if x.min() < 0:
            raise ArithmeticError("x must be positive")
        return x

    w, op = Value([1.0]), mg.Op("require_positive", require_positive, lambda g, out, x: g)
    program = compile_natively(lambda x: op(w * x).sum())
    program(2.0)
    with pytest.raises(ArithmeticError, match="x must be positive"):
        program(-1.0)
    assert program(3.0) == 3 and w.grad == 5


def test_program_does_not_overwrite_earlier_gradients():
    w, x = Value([1.0, 1.0]), np.array([1.0, 2.0])
    program = compile_natively(lambda x: w @ x)
    program(x)
    previous_grad, w.grad, x[0] = w.grad, 0, 7
    program(x)
    assert_array_equal([previous_grad, w.grad], [[1, 2], [7, 2]])


def test_program_follows_python_state():
    w, scales, options = Value([1.0, 1.0]), np.array([1.0, 2.0]), {"offset": 0.0}
    program = compile_natively(lambda: w @ scales + options["offset"])
    results = [program()]
    scales[0] = 5
    results.append(program())
    options["offset"] = 10.0
    results.append(program())
    w.data[1] = 2
    assert [*results, program()] == [3, 7, 17, 19]


@pytest.mark.slow
def test_program_returns_own_result_to_each_thread():
    w = Value(np.ones(20_000))
    program = compile_natively(lambda x: (w * x).sum())
    program(0.0)
    with ThreadPoolExecutor(4) as executor:
        actual = list(executor.map(program, map(float, range(400))))
    assert actual == [20_000 * i for i in range(400)]
    assert_array_equal(w.grad, sum(range(400)))


@pytest.mark.slow
def test_programs_compile_in_several_threads(runtime):
    def compile_and_run(length):
        w = Value(np.ones(length))
        return compile_natively(lambda x: (w * x).exp().sum())(0.0)

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(compile_and_run, range(1, 17))) == list(range(1, 17))


@pytest.mark.slow
def test_program_frees_machine_code_and_buffers(runtime, monkeypatch):
    from microgrift.compiler.backends.llvm import lowering

    references = []

    def track_results(module, name):
        function = getattr(module, name)

        def call_and_track(*arguments):
            references.append(weakref.ref(result := function(*arguments)))
            return result

        monkeypatch.setattr(module, name, call_and_track)

    track_results(runtime, "compile_module")
    track_results(lowering, "allocate_buffer")
    w = Value([1.0, 2.0])
    program = mg.compile(lambda x: np.cumsum(w * x).sum(), mg.Adam([w]), "llvm")
    program(1.0)
    gc.collect()
    assert references[-1]() is not None
    del program
    gc.collect()
    assert not any(reference() is not None for reference in references)


@pytest.mark.slow
def test_garbage_collector_frees_program_in_reference_cycle():
    w = Value(2.0)
    program = compile_natively(lambda x: w * x)
    assert program(3.0) == 6
    program.cycle, reference = program, weakref.ref(program)
    del program
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("limit_name", ["MAX_OP_COUNT", "MAX_LINE_COUNT"])
def test_large_graph_runs_in_numpy(limit_name, runtime, monkeypatch):
    monkeypatch.setattr(runtime, limit_name, 1)
    w = Value([1.0, 2.0])
    program = mg.compile(lambda x: (w * w * x).sum(), mg.SGD([w], 0.25, 0.5), "llvm")
    program._run_backward = lambda output: pytest.fail("the program ran f eagerly")
    assert (program(1.0), program(1.0)) == (5, 1.25)
    assert_allclose(w.data, 0)
    with pytest.raises(AttributeError, match="small enough"):
        _ = program.llvm_ir


def test_compile_rejects_unknown_backend():
    with pytest.raises(ValueError, match="got backend='cuda'"):
        mg.compile(lambda: Value(1), backend="cuda")


def test_compile_names_extra_without_llvmlite(monkeypatch):
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[llvm\]"):
        mg.compile(lambda: Value(1), backend="llvm")


@pytest.mark.slow
def test_numpy_backend_does_not_import_llvmlite():
    script = (
        "import sys; from microgrift import *; w = Value(1.0)\n"
        "compile(lambda x: w * x, SGD([w], 0.1))(2.0)\n"
        "print('llvmlite' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize("label", [-1, 3])
def test_native_label_check_raises_the_eager_error(label, runtime):
    model = mg.MLP(2, [3], seed=0)
    optimizer = mg.SGD(model.parameters(), lr=0.1)
    step = mg.compile(lambda x, y: mg.cross_entropy(model(x), y), optimizer, backend="llvm")
    X = np.ones((3, 2))
    step(X, np.array([0, 1, 2]))
    assert "@segment1" not in step.llvm_ir
    expected = model.layers[0].weight.data.copy()
    with pytest.raises(ValueError, match=f"from 0 to 2, but got {label}"):
        step(X, np.array([0, label, 2]))
    np.testing.assert_array_equal(model.layers[0].weight.data, expected)
