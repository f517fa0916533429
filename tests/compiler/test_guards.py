"""A compiled function agrees with eager code, whatever Python state changes between calls."""

import gc
import random
import sys
import types
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from microgrift.compiler import program as program_module
from tests.helpers.training import mark_slow

SCRIPT = """
import collections, dataclasses, enum, functools, itertools, operator, os, random, time, types
import threading, weakref
import numpy as np
import microgrift as mg

config = types.ModuleType("config")
config.scale = scale = 1.5
w, frozen = mg.Value([0.5, -1.0]), mg.Value([1.0, 2.0], requires_grad=False)
small, large = np.array([1.0, 2.0]), np.linspace(0, 1, 20_000).reshape(-1, 2)
strided, fortran = large[::2], np.asfortranarray(large)
short_list, long_list, flags = [1.0, [2.0]], [1.0] * 100, {"a"}
table, queue = {"a": 1.0, "b": 2.0}, collections.deque([1.0])
defaults = collections.defaultdict(float, a=1.0)
user_dict, namespace = collections.UserDict(a=1.0), types.SimpleNamespace(scale=1.0, step=0)
lookup, name = table.get, "scale"
rng, legacy_rng, python_rng = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
draw = rng.random
thread_local = threading.local()
thread_local.scale = 1.0

def read_global(): return scale
def read_default(factor=1.0, *, offset=0.0): return factor + offset
def read_optional():
    try: return settings.optional
    except: return 1.0
def create_closure(factor):
    def set_factor(new):
        nonlocal factor
        factor = new
    return lambda: factor, set_factor
read_cell, set_cell = create_closure(1.0)
partial = functools.partial(read_default, offset=1.0)
decorated = mg.no_grad()(read_global)
scale_gradient = mg.Op("scale_gradient", lambda x: x, lambda g, out, x: g * scale)

class Base:
    factor = 1.0
    def get_factor(self): return self.factor
    @property
    def doubled(self): return 2 * self.factor
    @classmethod
    def get_class_factor(cls): return cls.factor
    def __getitem__(self, key): return self.factor
class Derived(Base):
    def get_factor(self): return super().get_factor() + 1
settings = Derived()

@dataclasses.dataclass(slots=True)
class Slotted:
    factor: float = 1.0
slotted = Slotted()
class Mode(enum.Enum):
    LOW, HIGH = 1.0, 2.0
level = Mode.LOW

class Network(mg.Module):
    def __init__(self):
        self.mean, self.net, self.history = np.zeros(2), mg.MLP(2, [3, 1], seed=0), []
    def forward(self, x):
        return self.net(x - self.mean) * (2.0 if self.training else 1.0)
model, teacher = Network(), mg.MLP(2, [1], seed=1)
get_state, reference = teacher.state_dict, weakref.ref(settings)
"""

# A term of the loss, and an edit that changes it. `k` is a new positive number for each edit.
GUARDED_CASES = [
    ("scale", "scale = k"),
    ("read_global()", "scale = k"),
    ("read_global()", "read_global = lambda k=k: k"),
    ("read_global()", "read_global.__code__ = eval(f'lambda: {k}').__code__"),
    ("decorated()", "scale = k"),
    ("sum(scale for _ in range(2))", "scale = k"),
    ("abs(-1.0)", "abs = lambda x, k=k: k"),
    ("config.scale", "config.scale = k"),
    ("getattr(config, name)", "config.scale = k"),
    ("read_cell()", "set_cell(k)"),
    ("read_default()", "read_default.__defaults__ = (k,)"),
    ("read_default()", "read_default.__kwdefaults__['offset'] = k"),
    ("partial()", "partial.keywords['offset'] = k"),
    ("Base.factor", "Base.factor = k"),
    ("settings.factor", "Base.factor = k"),
    ("settings.factor", "Derived.factor = k"),
    ("settings.doubled", "settings.factor = k"),
    ("settings[0]", "settings.factor = k"),
    ("settings.get_factor()", "Base.get_factor = lambda self, k=k: k"),
    ("settings.get_class_factor()", "Derived.factor = k"),
    ("settings.get_class_factor()", "Base.get_class_factor = classmethod(lambda cls, k=k: k)"),
    ("settings[0]", "Derived.__getitem__ = lambda self, key, k=k: k"),
    ("getattr(settings, 'fac' + 'tor')", "Base.factor = k"),
    ("getattr(settings, 'op' + 'tional', 1.0)", "settings.optional = k"),
    ("read_optional()", "settings.optional = k"),
    ("slotted.factor", "slotted.factor = k"),
    ("dataclasses.astuple(slotted)[0]", "slotted.factor = k"),
    ("level.value", "level = Mode.HIGH if level is Mode.LOW else Mode.LOW"),
    ("namespace.scale", "namespace.scale = k"),
    ("sum(vars(namespace).values())", "namespace.extra = k"),
    ("short_list[1][0]", "short_list[1][0] = k"),
    ("len(short_list)", "short_list.append(k)"),
    ("long_list[50]", "long_list[50] = k"),
    ("table['a']", "table['a'] = k"),
    ("lookup('c', 1.0)", "table['c'] = k"),
    ("list(table.values())[0]", "table['a'] = table.pop('a')"),
    ("defaults['a']", "defaults['a'] = k"),
    ("user_dict['a']", "user_dict['a'] = k"),
    ("len(flags)", "flags.add(k)"),
    ("queue[-1]", "queue.append(k)"),
    ("small", "small[0] = k"),
    ("small", "small = np.array([k, 1.0])"),
    ("small.sum()", "small *= k"),
    ("(large @ w).mean()", "large[-1] = 1000 * k"),
    ("(fortran @ w).mean()", "fortran[-1] = 1000 * k"),
    ("(strided @ w).mean()", "large[-2] = 1000 * k"),
    ("(large @ w).mean() * large.max()", "large[7] = 1000 * k"),
    ("large[:3].sum()", "large[1] = k"),
    ("scale_gradient(w)", "scale = k"),
    ("frozen", "frozen.requires_grad = not frozen.requires_grad"),
    ("1.0 + frozen.requires_grad", "frozen.requires_grad = not frozen.requires_grad"),
    ("model(x)", "model = Network(); model.mean += k"),
    ("model(x)", "model.mean[:] = k"),
    ("model(x)", "model.train(not model.training)"),
    ("model(x)", "model.net.layers[-1] = mg.Layer(3, 1, seed=int(100 * k))"),
    ("model(x)", "model.net.layers[0].activation = 'relu' if k > 3 else 'sigmoid'"),
    ("model(x)", "model.net.layers[0].weight.requires_grad ^= True"),
    ("model(x)", "model.forward = lambda x, k=k: k"),
    ("sum((p**2).sum() for p in model.parameters())", "model.extra = mg.Parameter(k)"),
]
EAGER_CASES = [
    ("teacher.state_dict()['layers.0.bias']", "teacher.layers[0].bias.data += k"),
    ("get_state()['layers.0.bias']", "teacher.layers[0].bias.data += k"),
    ("reference().factor", "settings.factor = k"),
    ("thread_local.scale", "thread_local.scale = k"),
    ("globals()['scale']", "scale = k"),
]


def load_script(term, statements="pass"):
    """Return the globals of a new script, whose function `f` multiplies its loss by `term`."""
    script = {"__name__": "script"}
    exec(SCRIPT, script)
    exec(f"def f(x):\n    {statements}\n    return ((w * x).tanh() * ({term})).sum()", script)
    return script


def evaluate_with_gradients(function, script, x):
    layers = script["model"].net.layers
    leaves = [script["w"], script["frozen"], *(p for y in layers for p in (y.weight, y.bias))]
    for leaf in leaves:
        leaf.grad = 0
    return np.concatenate([[function(x)], *(np.ravel(leaf.grad) for leaf in leaves)])


def evaluate_eagerly(script, x):
    def run_backward(x):
        (loss := script["f"](mg.Value(x, requires_grad=False))).backward()
        return loss.item()

    return evaluate_with_gradients(run_backward, script, x)


@pytest.fixture
def counts(monkeypatch):
    """The number of traces and of eager calls, over all programs."""
    counts = types.SimpleNamespace(traces=0, eager_calls=0)

    def count_calls(method_name, counter_name):
        method = getattr(program_module.Program, method_name)

        def call_and_count(*arguments):
            vars(counts)[counter_name] += 1
            return method(*arguments)

        monkeypatch.setattr(program_module.Program, method_name, call_and_count)

    count_calls("_trace_and_run", "traces")
    count_calls("_run_backward", "eager_calls")
    return counts


X = np.array([0.3, 0.7])


@pytest.mark.parametrize("term, edit", GUARDED_CASES + EAGER_CASES)
def test_program_follows_edit(term, edit, counts):
    script = load_script(term)
    program = mg.compile(script["f"])
    before = evaluate_with_gradients(program, script, X)
    script["k"] = 4.0
    exec(edit, script)
    expected = evaluate_eagerly(script, X)
    assert not np.allclose(before, expected)
    for _ in range(2):
        assert_allclose(evaluate_with_gradients(program, script, X), expected, atol=1e-12)
    if (term, edit) in GUARDED_CASES:
        assert (counts.traces, counts.eager_calls) == (2, 0)


@pytest.mark.parametrize("seed", [0, 1, *mark_slow(*range(2, 25))])
def test_program_matches_eager_code_under_random_edits(seed, monkeypatch):
    if seed % 2:  # retrace after each edit, so that most calls run generated code
        monkeypatch.setattr(program_module, "_RETRACE_DELAYS", (0,))
    rng = random.Random(seed)
    cases = rng.sample(GUARDED_CASES, 4)
    script = load_script(" + ".join(f"({term})" for term, _ in cases))
    program = mg.compile(script["f"])
    for _ in range(30):
        while rng.random() < 0.3:
            script["k"] = rng.choice([1.0, 2.0, rng.uniform(1, 5)])
            exec(rng.choice([*cases, ("w", "w.data *= 0.9")])[1], script)
        x = np.full(rng.choice([(2,), (2, 2)]), rng.random())
        actual = evaluate_with_gradients(program, script, x)
        assert_allclose(actual, evaluate_eagerly(script, x), rtol=1e-9, atol=1e-12)


def test_program_follows_module_imported_inside_function(monkeypatch):
    monkeypatch.setitem(sys.modules, "run_config", config := types.ModuleType("run_config"))
    script = load_script("scale", "from run_config import scale")
    program = mg.compile(script["f"])
    for config.scale in (1.0, 2.0):
        assert_allclose(evaluate_with_gradients(program, script, X), evaluate_eagerly(script, X))


@pytest.mark.parametrize(
    "draw",
    [
        "random.random()",
        "python_rng.random()",
        "np.random.rand()",
        "np.random.sample()",
        "legacy_rng.rand()",
        "rng.random()",
        "rng.spawn(1)[0].random()",
        "draw()",
    ],
)
def test_compile_refuses_branch_on_random_number(draw):
    program = mg.compile(load_script(f"2.0 if {draw} < 1e-9 else 1.0")["f"])
    for _ in range(2):
        with pytest.raises(ValueError, match="draws random numbers"):
            program(X)


@pytest.mark.parametrize(
    "term, statements",
    [
        ("1.0 + (namespace.step > 5)", "namespace.step += 1"),
        ("1.0 + (next(counter) > 5)", "pass"),
        ("len(short_list)", "short_list.append(x)"),
        ("scale", "global scale; scale *= 0.5"),
        ("namespace.scale", "namespace.scale = 0.9 * namespace.scale + 0.1 * x.mean()"),
        ("model(x)", "model.zero_grad()"),
        ("model(x)", "model.latest = x.sum()"),
    ],
)
def test_program_repeats_side_effects(term, statements):
    script, reference = (load_script(term, statements) for _ in range(2))
    script["counter"], reference["counter"] = iter(range(99)), iter(range(99))
    program = mg.compile(script["f"])
    for step in range(10):
        actual = evaluate_with_gradients(program, script, X * step)
        assert_allclose(actual, evaluate_eagerly(reference, X * step))
    assert repr(vars(script["model"]).get("latest")) == repr(vars(reference["model"]).get("latest"))
    assert "def forward_and_backward" in program.source


@pytest.mark.parametrize(
    "term", ["time.time() > 0", "np.random.default_rng().random() < 2", "len(os.urandom(1))"]
)
def test_program_runs_eagerly_for_unguardable_state(term, counts):
    program = mg.compile(load_script(term)["f"])
    for _ in range(3):
        program(X)
    assert counts.eager_calls == 3


@pytest.mark.parametrize(
    "edit",
    [
        "namespace.step += 1",
        "model.history.append(1.0)",
        "scale = float('1.5')",
        "rng.random()",
        "w.data -= 0.1",
        "frozen.data[0] += 1",
    ],
)
def test_program_ignores_irrelevant_edit(edit, counts):
    script = load_script("model(x) * namespace.scale * scale * frozen * (rng is not None)")
    program = mg.compile(script["f"])
    for _ in range(3):
        program(X)
        exec(edit, script)
    assert (counts.traces, counts.eager_calls) == (1, 0)


def test_program_reuses_traces_of_both_modes(counts):
    script = load_script("model(x)")
    program = mg.compile(script["f"])
    for step in range(20):
        script["model"].train(step % 2 == 0)
        program(X)
    assert (counts.traces, counts.eager_calls) == (2, 0)


def test_program_limits_retracing_and_resumes_after_edits_stop(counts):
    script = load_script("scale")
    program = mg.compile(script["f"])
    for script["scale"] in np.linspace(1, 2, 80).tolist():
        assert program(X) == pytest.approx(script["scale"] * np.tanh([0.15, -0.7]).sum())
    assert counts.traces <= 6
    for _ in range(80):
        program(X)
    counts.eager_calls = 0
    program(X)
    assert counts.eager_calls == 0


def test_program_runs_eagerly_if_guards_cost_more_than_ops(counts):
    script = load_script("large[:3].sum()")
    script["large"] = np.ones(1_000_000)
    assert mg.compile(script["f"])(X) == pytest.approx(3 * np.tanh([0.15, -0.7]).sum())
    assert counts.eager_calls == 1


def test_trace_cache_releases_replaced_models(monkeypatch):
    monkeypatch.setattr(program_module, "_RETRACE_DELAYS", (0,))
    script = load_script("model(x)")
    program, references = mg.compile(script["f"]), []
    for _ in range(10):
        script["model"] = script["Network"]()
        references.append(weakref.ref(script["model"]))
        program(X)
    gc.collect()
    assert sum(reference() is not None for reference in references) == 4


def test_trace_cache_limits_signature_count(monkeypatch):
    monkeypatch.setattr(program_module, "_MAX_SIGNATURES", 3)
    w = mg.Value(2.0)
    program = mg.compile(lambda x: (w * x).sum())
    assert [program(np.ones(size)) for size in range(1, 9)] == list(range(2, 18, 2))
    assert len(program._trace_cache) == 3


@pytest.mark.slow
def test_program_follows_refitted_scaler_without_running_eagerly(counts):
    scaler = pytest.importorskip("sklearn.preprocessing").StandardScaler().fit([[0.0], [2.0]])
    w = mg.Value(1.0)
    program = mg.compile(lambda: (w * scaler.mean_).sum())
    assert program() == 1.0
    scaler.fit([[2.0], [4.0]])
    assert (program(), counts.eager_calls) == (3.0, 0)


def test_fit_follows_model_edited_by_callback():
    inputs, targets = np.array([[0.0, 1.0], [1.0, 0.5], [2.0, 0.0]]), np.array([1.0, 0.0, 2.0])

    def train_model(loss):
        model = mg.MLP(2, [3, 1], seed=0)

        def edit_model(*_):
            first = model.layers[0]
            first.activation = "relu" if first.activation == "tanh" else "tanh"
            first.bias.requires_grad ^= True

        optimizer = mg.SGD(model.parameters(), lr=0.05)
        mg.fit(
            model, inputs, targets, loss=loss, optimizer=optimizer, epochs=20, callback=edit_model
        )
        return model.predict(inputs)

    expected = train_model(lambda prediction, target: mg.mse(prediction, target))  # runs eagerly
    assert_allclose(train_model(mg.mse), expected)


def test_compile_keeps_trace_and_profile_hooks():
    w, expected = mg.Value(2.0), (sys.gettrace(), sys.getprofile())
    program = mg.compile(lambda: w * ((sys.gettrace(), sys.getprofile()) == expected))
    assert program() == 2.0
    assert (sys.gettrace(), sys.getprofile()) == expected
