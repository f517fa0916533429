import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from microgrift import Value


@pytest.mark.parametrize(
    "loss, prediction, target, expected_loss, expected_gradient",
    [
        (mg.mse, [[1], [2], [3]], [1, 2, 3], 0, [[0], [0], [0]]),
        (mg.mse, [1, 2], [[1], [4]], 2, [0, -2]),
        (mg.mae, [1, 2], [True, False], 1, [0, 0.5]),
        (mg.cross_entropy, [1000, 0], 1, 1000, [1, -1]),
        (mg.cross_entropy, [[1000, 0]], [[0, 1]], 1000, [[1, -1]]),
        (mg.cross_entropy, [[0, -np.inf]] * 2, [[0.0], [0.0]], 0, [[0, 0]] * 2),
        (mg.binary_cross_entropy_with_logits, 1000, 0, 1000, 1),
        (mg.binary_cross_entropy_with_logits, -1000, 0, 0, 0),
        (mg.binary_cross_entropy, [1, 0], [1, 0], 0, [-0.5, 0.5]),
        (mg.categorical_cross_entropy, [0, 1], 1, 0, [0, -1]),
    ],
)
def test_loss_matches_known_value_and_gradient(
    loss, prediction, target, expected_loss, expected_gradient
):
    p = Value(prediction)
    actual = loss(p, target)
    actual.backward()
    assert actual.data == expected_loss
    assert_allclose(p.grad, expected_gradient)


def test_cross_entropy_returns_inf_for_zero_target_probability():
    assert mg.binary_cross_entropy(1, 0).data == math.inf
    assert mg.categorical_cross_entropy([1, 0], 1).data == math.inf


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "loss, logits, target, expected_loss, expected_gradient",
    [
        (mg.binary_cross_entropy_with_logits, [-np.inf, 0], [0, 1], math.log(2) / 2, [0, -0.25]),
        (mg.binary_cross_entropy_with_logits, [np.inf, 0], [1, 0], math.log(2) / 2, [0, 0.25]),
        (mg.hinge, [np.inf, -np.inf, 0], [1, -1, 1], 1 / 3, [0, 0, -1 / 3]),
        *(
            (mg.cross_entropy, [row, [0, 0]], target, math.log(2) / 2, [[0, 0], [0.25, -0.25]])
            for row in ([np.inf, 3], [3, -np.inf], [np.inf, -np.inf])
            for target in ([0, 1], [[1, 0], [0, 1]])
        ),
    ],
)
def test_logit_loss_has_limit_for_correct_infinite_logit(
    loss, logits, target, expected_loss, expected_gradient, dtype
):
    prediction = Value(np.array(logits, dtype))
    actual = loss(prediction, target)
    actual.backward()
    assert_allclose(actual.data, expected_loss, 1e-6)
    assert_allclose(prediction.grad, expected_gradient, 1e-6)
    assert_allclose(mg.compile(lambda: loss(prediction, target))(), expected_loss, 1e-6)


@pytest.mark.parametrize(
    "loss, logits, target, expected",
    [
        (mg.binary_cross_entropy_with_logits, np.inf, 0, np.inf),
        (mg.binary_cross_entropy_with_logits, -np.inf, 1, np.inf),
        (mg.binary_cross_entropy_with_logits, -np.inf, 0.5, np.inf),
        (mg.binary_cross_entropy_with_logits, np.nan, 0, np.nan),
        (mg.cross_entropy, [np.inf, 0], 1, np.inf),
        (mg.cross_entropy, [np.inf, 0], [0.5, 0.5], np.inf),
        (mg.cross_entropy, [np.inf, np.inf], 0, np.nan),
        (mg.cross_entropy, [np.inf, np.nan], 0, np.nan),
    ],
)
def test_logit_loss_is_non_finite_for_wrong_or_undefined_logit(loss, logits, target, expected):
    assert_allclose(loss(logits, target).data, expected)


@pytest.mark.parametrize(
    "loss, output_count, activation, labels",
    [
        (mg.hinge, 1, "linear", [1, -1, 1]),
        (mg.binary_cross_entropy, 1, "sigmoid", [1, 0, 1]),
        (mg.binary_cross_entropy_with_logits, 1, "linear", [1, 0, 1]),
        (mg.binary_cross_entropy_with_logits, 1, "sigmoid", [1, 0, 1]),
        (mg.cross_entropy, 3, "linear", [2, 0, 1]),
        (mg.cross_entropy, 3, "linear", np.eye(3)),
        (mg.cross_entropy, 3, "softmax", np.eye(3)),
        (mg.categorical_cross_entropy, 3, "softmax", [2, 0, 1]),
        (mg.categorical_cross_entropy, 3, "softmax", np.eye(3)),
    ],
)
def test_classification_loss_reports_swapped_arguments(loss, output_count, activation, labels):
    model, X = mg.MLP(2, [4, output_count], output=activation, seed=0), [[1, 2], [3, -4], [0, 1]]
    for output in (model(X), [model(row) for row in X], model.unrolled(X)):
        with pytest.raises(ValueError, match="the prediction comes first"):
            loss(labels, output)


@pytest.mark.parametrize("logits", [[[2.0, -0.5], [0.3, 1.0]], np.eye(2), np.zeros((2, 2))])
def test_cross_entropy_accepts_learned_soft_labels(logits):
    label_logits = Value([[0.5, 0.0], [0.0, 2.0]])
    assert mg.gradcheck(lambda x: mg.cross_entropy(logits, x.softmax()), label_logits)
    assert mg.gradcheck(
        lambda x: mg.binary_cross_entropy_with_logits(logits, x.sigmoid()), label_logits
    )


def test_cross_entropy_accepts_distillation_with_either_model_detached():
    X = [[1, 2], [3, -4]]
    student, teacher = mg.MLP(2, [3], seed=0)(X), mg.MLP(2, [3], output="softmax", seed=1)(X)
    expected = -(teacher.data * student.log_softmax().data).sum() / 2
    for arguments in ((student, teacher.detach()), (student.detach(), teacher), (student, teacher)):
        assert_allclose(mg.cross_entropy(*arguments).data, expected)


def test_mse_accepts_list_of_values():
    a, b = Value(1), Value(2)
    mg.mse([a, b], [0, 0]).backward()
    assert (a.grad, b.grad) == (1, 2)


@pytest.mark.parametrize(
    "loss, prediction, target, message",
    [
        (mg.mse, np.ones((3, 3)), np.ones(3), r"\(3, 3\).*\(3,\)"),
        (mg.mse, [1, 2], 1, r"\(2,\).*\(\)"),
        (mg.mse, [], [], "no predictions"),
        (mg.cross_entropy, Value([1, 2]).softmax(), 0, "takes logits"),
        (
            mg.cross_entropy,
            mg.MLP(1, [2], output="softmax").unrolled([[1], [2]]),
            [0, 1],
            "takes logits",
        ),
        (
            mg.binary_cross_entropy_with_logits,
            mg.Layer(1, 1, "sigmoid")([1, 2]),
            [0, 1],
            "takes logits",
        ),
        (mg.binary_cross_entropy, 2.5, 1, "probabilities.*2.5"),
        (mg.binary_cross_entropy_with_logits, 0.5, -1, "targets.*-1"),
        (mg.categorical_cross_entropy, [0.5, 0.9], 1, "sum to 1"),
        (mg.cross_entropy, np.ones(10), -1, "got -1"),
        (mg.cross_entropy, np.ones(10), 10, "got 10"),
        (mg.cross_entropy, np.ones(10), 1.5, "got 1.5"),
        (mg.cross_entropy, np.ones(3), [1, 1, 0], "sum to 1"),
        (mg.cross_entropy, np.ones((3, 1)), [0, 0, 0], "binary"),
        (mg.hinge, [1, 1], [1, 0], "-1 or 1, but got 0"),
    ],
)
def test_loss_rejects_invalid_arguments(loss, prediction, target, message):
    with pytest.raises(ValueError, match=message):
        loss(prediction, target)


def test_saturated_probability_loss_names_logits_form():
    loss = mg.binary_cross_entropy(Value(40).sigmoid(), 0)
    assert loss.data == math.inf
    with pytest.raises(FloatingPointError, match="binary_cross_entropy_with_logits"):
        loss.backward()
    with pytest.raises(FloatingPointError, match="logits to cross_entropy"):
        mg.categorical_cross_entropy(Value([1000, 0]).softmax(), 1).backward()
