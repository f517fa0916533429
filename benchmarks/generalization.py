"""Test scores of `fit`, compared with scikit-learn's MLPs on standardized data."""

import warnings

import numpy as np
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import microgrift as mg

from .report import format_markdown_table

SPLIT_COUNT = 5


def load_dataset(name):
    return getattr(datasets, f"load_{name}")(return_X_y=True)


def sample_function(f, row_count, noise_std):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (row_count, 1))
    return x, f(x[:, 0]) + rng.normal(0, noise_std, row_count)


# Each case is (name, dataset, hidden_sizes, is_classification). The defaults of `fit` were tuned
# on TUNING_CASES only.
TUNING_CASES = [
    ("diabetes", load_dataset("diabetes"), [16], False),
    ("diabetes", load_dataset("diabetes"), [16, 16], False),
    ("diabetes", load_dataset("diabetes"), [32, 32], False),
    (
        "sin 2x, 100 noise-free points",
        sample_function(lambda x: np.sin(2 * x), 100, 0),
        [16, 16],
        False,
    ),
    ("Friedman 1, 400 rows", datasets.make_friedman1(400, noise=1, random_state=0), [32], False),
    ("wine", load_dataset("wine"), [16], True),
    ("digits", load_dataset("digits"), [64], True),
]
HELD_OUT_CASES = [
    ("breast cancer", load_dataset("breast_cancer"), [16], True),
    ("iris", load_dataset("iris"), [16], True),
    ("moons, 300 noisy rows", datasets.make_moons(300, noise=0.3, random_state=0), [16, 16], True),
    (
        "20 features, 2 informative, 500 rows",
        datasets.make_classification(500, flip_y=0.1, random_state=0),
        [32],
        True,
    ),
    ("Friedman 3, 300 rows", datasets.make_friedman3(300, noise=0.1, random_state=0), [32], False),
    (
        "noisy linear regression, 30 features",
        datasets.make_regression(200, 30, noise=60, random_state=0),
        [32, 32],
        False,
    ),
    ("abs x, 80 noisy points", sample_function(np.abs, 80, 0.3), [32, 32], False),
]


def compute_test_scores(X, y, hidden_sizes, is_classification, seed):
    """Return the accuracy or R² of microgrift and of scikit-learn on one train/test split."""
    X, X_test, y, y_test = train_test_split(X, y, random_state=seed)
    network = (MLPClassifier if is_classification else MLPRegressor)(
        hidden_layer_sizes=hidden_sizes, random_state=seed
    )
    peer = make_pipeline(StandardScaler(), network)
    model = mg.MLP(X.shape[1], [*hidden_sizes, len(set(y)) if is_classification else 1], seed=seed)
    mg.fit(
        model,
        X,
        y,
        loss=mg.cross_entropy if is_classification else mg.mse,
        seed=seed,
        progress=False,
    )
    if is_classification:
        score = np.mean(model.classify(X_test) == y_test)
    else:
        score = 1 - np.mean((model.predict(X_test) - y_test) ** 2) / y_test.var()
        peer = TransformedTargetRegressor(peer, transformer=StandardScaler())
    with warnings.catch_warnings(action="ignore"):  # ConvergenceWarning at the default 200 epochs
        return score, peer.fit(X, y).score(X_test, y_test)


def build_table():
    rows = []
    for used_for_tuning, cases in (("yes", TUNING_CASES), ("no", HELD_OUT_CASES)):
        for name, dataset, hidden_sizes, is_classification in cases:
            scores = [
                compute_test_scores(*dataset, hidden_sizes, is_classification, seed)
                for seed in range(SPLIT_COUNT)
            ]
            mean_scores = [f"{score:.3f}" for score in np.mean(scores, axis=0)]
            metric = "accuracy" if is_classification else "R²"
            rows.append([name, str(hidden_sizes), metric, *mean_scores, used_for_tuning])
    return format_markdown_table(
        ["dataset", "hidden layers", "metric", "fit", "scikit-learn", "used for tuning"], rows
    )
