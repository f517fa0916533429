"""The comparisons with peer libraries: workloads, implementations and target speedups."""

import time
from functools import partial

import micrograd.engine
import numpy as np

import microgrift as mg

from . import end_to_end, example_models, mlp_steps, scalar_steps
from .convolution import generate_layer_comparisons
from .mlp_steps import Workload
from .timing import Comparison

SMALL_WORKLOADS = [
    Workload((2, 4, 1), 4, "tanh"),
    Workload((2, 16, 16, 1), 100, "tanh"),
    Workload((64, 64, 10), 64, "relu"),
    Workload((2, 16, 16, 1), 100, "relu"),
    Workload((8, 32, 1), 16, "tanh"),
    Workload((20, 48, 24, 5), 200, "relu"),
]
SCAN_STEP_COUNT = 1000


def generate_comparisons():
    """Yield every comparison, in the order of the table in docs/performance.md."""
    yield from generate_scalar_comparisons()
    yield from map(create_small_mlp_comparison, SMALL_WORKLOADS)
    yield from generate_example_model_comparisons()
    yield from generate_layer_comparisons()
    yield from generate_large_mlp_comparisons()
    yield from generate_end_to_end_comparisons()
    yield from map(ScanComparison, SMALL_WORKLOADS[:2])


def generate_scalar_comparisons():
    yield Comparison(
        "scalar expression of 25 ops",
        {
            "eager": partial(scalar_steps.make_eager_expression_step, mg.Value),
            "compiled": scalar_steps.make_compiled_expression_step,
            "micrograd": partial(scalar_steps.make_eager_expression_step, micrograd.engine.Value),
        },
        [("eager", ["micrograd"], 2.3), ("compiled", ["micrograd"], 32)],
        collect_garbage=True,
    )
    yield Comparison(
        "2-16-16-1 relu, 100 unbatched samples",
        {
            "from scalar Values": partial(scalar_steps.make_micrograd_mlp_step, mg.Value),
            "as an MLP": scalar_steps.make_microgrift_mlp_step,
            "micrograd": partial(scalar_steps.make_micrograd_mlp_step, micrograd.engine.Value),
        },
        [("from scalar Values", ["micrograd"], 2), ("as an MLP", ["micrograd"], 100)],
        round_count=7,
        collect_garbage=True,
    )


def get_pytorch_implementations(workload):
    make_step = partial(mlp_steps.make_pytorch_step, workload)
    return {
        "PyTorch": partial(make_step, manual_update=True),
        "PyTorch with torch.optim": partial(make_step, manual_update=False),
    }


def create_small_mlp_comparison(workload):
    eager_peers = get_pytorch_implementations(workload) | {
        "HIPS autograd": partial(mlp_steps.make_hips_autograd_step, workload),
        "MyGrad": partial(mlp_steps.make_mygrad_step, workload),
    }
    implementations = {
        "eager": partial(mlp_steps.make_eager_step, workload),
        "compiled": partial(mlp_steps.make_compiled_step, workload),
        **eager_peers,
        "jax.jit": partial(mlp_steps.make_jax_jit_step, workload),
        "jax.jit, synchronous": partial(mlp_steps.make_jax_jit_step, workload, synchronous=True),
        "handwritten NumPy": partial(mlp_steps.make_numpy_step, workload),
    }
    speedups = [
        ("eager", list(eager_peers), 2),
        ("eager", ["PyTorch with torch.optim"], 3.3),
        ("compiled", ["handwritten NumPy"], 0.85),
        ("compiled", ["jax.jit, synchronous"], 1.4),
        ("compiled", ["jax.jit"], None),
    ]
    return Comparison(str(workload), implementations, speedups)


def generate_example_model_comparisons():
    yield Comparison(
        "the character model, batch 32",
        {
            "microgrift": example_models.make_character_step,
            "PyTorch": example_models.make_pytorch_character_step,
        },
        [("microgrift", ["PyTorch"], 1.5)],
        tolerance=0.1,  # the dropout masks differ
        cooldown_seconds=0.1,
    )
    yield Comparison(
        "the transformer, batch 32",
        {
            "microgrift": example_models.make_transformer_step,
            "PyTorch": example_models.make_pytorch_transformer_step,
        },
        [("microgrift", ["PyTorch"], 1.3)],
        tolerance=1e-7,
        cooldown_seconds=0.1,
    )


def create_large_mlp_comparison(workload, peers, target_speedup):
    return Comparison(
        str(workload),
        {"eager": partial(mlp_steps.make_eager_step, workload)} | peers,
        [("eager", list(peers), target_speedup)],
        tolerance=1e-4,
        cooldown_seconds=0.15,
    )


def generate_large_mlp_comparisons():
    workload = Workload((784, 256, 10), 128, "relu", np.float32)
    yield create_large_mlp_comparison(workload, get_pytorch_implementations(workload), 1.5)
    workload = Workload((1024, 1024, 1024, 10), 512, "relu", np.float32)
    peers = {"handwritten NumPy": partial(mlp_steps.make_numpy_step, workload)}
    yield create_large_mlp_comparison(workload, peers, 0.93)


def generate_end_to_end_comparisons():
    yield Comparison(
        f"fit with Adam on the digits, batch 32, {end_to_end.EPOCH_COUNT} epochs",
        {
            "microgrift": lambda: end_to_end.fit_with_microgrift,
            "scikit-learn": lambda: end_to_end.fit_with_sklearn,
        },
        [("microgrift", ["scikit-learn"], 2.5)],
        tolerance=0.05,  # the libraries shuffle the rows differently
        round_count=7,
        verified_step_count=1,
    )
    yield Comparison(
        "a process that starts and trains XOR",
        {name: partial(end_to_end.make_xor_runner, name) for name in end_to_end.XOR_SCRIPTS},
        [("microgrift", ["PyTorch"], None), ("microgrift", ["JAX"], None)],
        tolerance=1e-4,
        round_count=5,
        verified_step_count=1,
    )
    yield Comparison(
        "a process that only imports the library",
        {name: partial(end_to_end.make_import_runner, name) for name in ("microgrift", "numpy")},
        [("microgrift", ["numpy"], 0.833)],  # at most 1.2 times NumPy's import time
        round_count=31,
    )


class ScanComparison(Comparison):
    """A comparison with the upper bound for native code: the training loop as one JAX program."""

    def __init__(self, workload):
        def make_compiled_loop():
            step = mlp_steps.make_compiled_step(workload)
            return lambda: [step() for _ in range(SCAN_STEP_COUNT)][-1]

        def make_scan_loop():
            start_time = time.perf_counter()
            run_loop = mlp_steps.make_jax_scan_loop(workload, SCAN_STEP_COUNT)
            run_loop().block_until_ready()
            self.first_call_seconds = time.perf_counter() - start_time
            return run_loop

        super().__init__(
            f"{SCAN_STEP_COUNT:,} steps of {workload}",
            {"compiled": make_compiled_loop, "jax.lax.scan": make_scan_loop},
            [("compiled", ["jax.lax.scan"], None)],
            tolerance=1e-6,
            round_count=7,
            verified_step_count=1,
        )

    def run(self):
        """Return two results, which exclude and include JAX's compile time."""
        (warm_result,) = super().run()
        cold_result = warm_result._replace(
            peer="jax.lax.scan with its compile time", peer_seconds=self.first_call_seconds
        )
        return [warm_result, cold_result]
