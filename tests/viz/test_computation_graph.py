"""`draw`: the diagram of a computation graph."""

import re
import subprocess
import sys
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest

import microgrift as mg
from examples import characters
from microgrift import Value, draw
from tests.helpers.graphs import build_mazur_example, build_network_loss, build_tanh_chain
from tests.helpers.svg import SPECIAL_LABELS, extract_svg_texts


def test_draw_shows_variable_names_ops_and_local_derivatives():
    a, b, c = Value(2), Value(-3), Value(10)
    d = a * b + c
    d.backward()
    assert {"a", "b", "c", "d", "*", "+", "-6", "4", "slope -3", "slope 2"} <= set(
        extract_svg_texts(draw(d))
    )
    assert d.label == "" and draw(d).to_graphviz().source == draw(d).source


def test_draw_shows_ops_without_decomposition():
    a, b = Value(2), Value(3)
    assert draw(a + a).source.count("value0 -> op1") == 2
    for value, op in ((a - b, "-"), (a / b, "/"), (-a, "-")):
        assert re.findall(r"\top\d+ \[label=<(.*?)>", draw(value).source) == [op]


def test_draw_distinguishes_small_zero_and_missing_gradients():
    def get_gradient_cell(gradient):
        x = Value(1)
        if gradient is not None:
            (x * gradient).backward()
        assert x.grad == (gradient or 0)
        return re.search(r'ID="grad0_0_0".*?BGCOLOR="(.*?)".*?>(.*?)<', draw(x).source).groups()

    fills, texts = zip(*map(get_gradient_cell, (1e-6, -1e-6, 0, None)))
    assert len(set(fills)) == 4 and texts == ("1e-06", "-1e-06", "0", "–")


def test_draw_escapes_labels():
    op = mg.Op("<op>&\\", np.negative, lambda g, out, x: -g)
    texts = extract_svg_texts(
        draw(op(sum(Value(1, label) for label in [*SPECIAL_LABELS, "a\nb\0", " ", "x" * 50_000])))
    )
    assert {*SPECIAL_LABELS, "<op>&\\", r"a\nb\x00"} <= set(texts)


@pytest.mark.parametrize("method_name", ["forward", "unrolled"])
def test_draw_is_unchanged_by_later_weight_update(method_name):
    model = mg.MLP(2, [2, 1], seed=0)
    optimizer = mg.SGD(model.parameters(), 0.5)
    loss = mg.mse(getattr(model, method_name)([1, 2]), 3)
    loss.backward()
    expected = draw(loss).source, str(mg.explain(loss))
    optimizer.step()
    optimizer.zero_grad()
    assert (draw(loss).source, str(mg.explain(loss))) == expected


def test_draw_names_network_values_and_hides_conversions():
    model = mg.MLP(2, [2, 1], dtype=np.float32)
    assert {"z1[1]", "a1[0]", "W1[1,0]", "b2[0]", "x[1]"} <= set(
        extract_svg_texts(draw(model.unrolled([1, 2])))
    )
    texts = extract_svg_texts(draw(mg.mse(model(np.ones((50, 2), int)), np.ones((50, 1)))))
    assert {"z1", "a1", "z2", "a1 @ W2ᵀ + b2", "(2, 2)", "(50, 2)"} <= set(texts)
    assert not {"reshape", "astype"} & set(texts)


@pytest.mark.slow
@pytest.mark.parametrize("detail", ["ops", "names"])
def test_draw_orders_neurons_by_index(detail):
    svg = ElementTree.fromstring(draw(build_network_loss(), detail=detail, limit=200).svg())
    heights = {
        text.text: float(text.get("y"))
        for text in reversed(svg.findall(".//{*}text"))
        if text.get("font-weight")
    }
    for prefix in ("z1", "a1", "z2", "a2"):
        assert np.all(np.diff([heights[f"{prefix}[{i}]"] for i in range(4)]) > 0)


@pytest.mark.slow
def test_draw_fits_mazur_example_on_slide():
    error, _ = build_mazur_example()
    error.backward()
    figure = draw(error, detail="names")
    width, height = map(
        float, re.search(r'width="(\d+)pt" height="(\d+)pt"', figure.svg()).groups()
    )
    assert width < 1400 and height < 790  # so at 1920 × 1080, its 13-point text is 18 pixels
    assert {"slope o1·(1 - o1)", "= 0.1868", "0.08217"} <= set(extract_svg_texts(figure))
    assert "0.082167041" in extract_svg_texts(draw(error, digits=8))


@pytest.mark.slow
def test_draw_collapses_large_graph_with_note():
    texts = extract_svg_texts(draw(sum(Value(i) * 2 for i in range(2000))))
    assert len(texts) < 200 and "… and 1,995 more" in texts
    texts = " ".join(extract_svg_texts(draw(build_network_loss("relu"))))
    assert "collapsed to those with names" in texts and "W2[3,3]" in texts and "dead ReLU" in texts
    assert "collapsed" not in draw(build_network_loss(), limit=200).source
    assert draw(build_tanh_chain()).source.count("id=value") == 37


@pytest.mark.parametrize(
    "source, point, expected",
    [
        ("sqrt(x^2 + 0*x)", 0, ["sqrt", "gradient inf"]),
        ("1/(1+exp(-x))", -1000, ["exp", "first inf"]),
    ],
)
def test_draw_marks_origin_of_non_finite_gradient(source, point, expected):
    assert " ".join(expected) in " ".join(extract_svg_texts(draw(mg.formula(source, x=point))))


def test_draw_marks_first_nan_in_collapsed_graph():
    y = Value(-1).sqrt()
    for _ in range(500):
        y = y.tanh()
    assert {"sqrt(v1)", "first nan"} <= set(extract_svg_texts(draw(y)))


def test_draw_names_roots_by_dict_keys_and_leaves_as_variables():
    x = Value([1, 2])
    texts = extract_svg_texts(draw({"mean": x.mean(), "std": x.std()}))
    assert {"mean", "std", "variable"} <= set(texts) and "parameter" not in texts


def test_draw_rejects_foreign_value_by_qualified_name():
    with pytest.raises(TypeError, match="microgrift.Value, but got micrograd.engine.Value"):
        draw(type("Value", (), {"__module__": "micrograd.engine"})())


def test_draw_rejects_module():
    with pytest.raises(TypeError, match="draw_network"):
        draw(mg.Neuron(1))


@pytest.mark.slow
def test_draw_is_deterministic_across_processes():
    code = """import microgrift as mg
print(ascii(mg.draw(mg.MLP(2, [9, 1], seed=0).unrolled([[1, 2]] * 3)).source))"""
    first, second = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(2))
    assert first == second


def test_draw_separates_gradients_of_later_backward_pass():
    a = Value(2)
    h = a * 3
    L = h * h
    L.backward()
    (h + 1).backward()
    rows = re.findall(r'ID="(\.?grad)\d+_0_\d+"[^>]*>(.*?)<', draw(L).source)
    assert rows == [("grad", "36"), (".grad", "39"), ("grad", "12"), (".grad", "1"), ("grad", "1")]


def test_draw_separates_gradient_from_another_graph():
    w = Value(2)
    (w * w).backward()
    assert "w data 2 grad – .grad 4" in " ".join(extract_svg_texts(draw(w - 5)))


def test_draw_notes_accumulated_gradients_for_multiple_roots():
    h = mg.Value(2) * 3
    (a := h * h).backward(), (b := h * 5).backward()
    assert "from all passes" in mg.draw(a, b).source and "all passes" not in mg.draw(a).source


def get_node_positions(figure):
    """Return the center of each node in inches, by its DOT name. The y axis points up."""
    lines = [line.split() for line in figure.render("plain").decode().splitlines()]
    return {x[1]: (float(x[2]), float(x[3])) for x in lines if x[:1] == ["node"]}


@pytest.mark.parametrize("rankdir, axis, sign", [("LR", 1, -1), ("RL", 1, -1), ("TB", 0, 1)])
def test_draw_wraps_a_chain_into_rows_in_reading_order(rankdir, axis, sign):
    y = Value(1.0)
    for _ in range(6):
        y = y.tanh()
    positions = get_node_positions(draw(y, rankdir=rankdir, row_count=3))
    offsets = [sign * positions[f"value{i}"][axis] for i in range(7)]
    actual = np.round(np.diff(offsets)).clip(-1, 1).tolist()  # 1 where a new row starts
    assert actual == [0, 0, 1, 0, 1, 0]


@pytest.mark.parametrize("detail", ["ops", "names"])
@pytest.mark.parametrize("row_count", [2, 3, 1000])
def test_draw_rows_keep_every_edge(detail, row_count):
    def list_edges(source):  # a connector `from{i}_{j}` represents `value{i}`
        source = re.sub(r"from(\d+)_\d+", r"value\1", source)
        return sorted(re.findall(r"(\w+) -> (\w+) .*id=(?:link|out)", source))

    loss = mg.formula("h = tanh(wx); r = h + σ(h); s = r·r + x; L = (s - h)²", w=0.5, x=2)
    source = draw(loss, detail=detail, row_count=row_count).source
    assert list_edges(source) == list_edges(draw(loss, detail=detail).source)
    assert set(re.findall(r"from(\d+)_", source)) == set(re.findall(r"-> to(\d+)", source)) != set()


@pytest.mark.parametrize("row_count", [0, 1.5, "2"])
def test_draw_rejects_an_invalid_row_count(row_count):
    with pytest.raises(ValueError, match="row_count must be a positive integer"):
        draw(Value(1), row_count=row_count)


def test_draw_fits_the_character_model_on_a_slide():
    X, y = characters.build_dataset(["kato", "mila", "sore"])
    (loss := mg.cross_entropy(characters.CharacterModel(seed=0)(X), y)).backward()
    width, height = map(float, re.findall(r"(\d+)pt", draw(loss, row_count=3).svg())[:2])
    font_pixels = 13 * min(1920 / width, 1080 / height)
    assert font_pixels >= 14


@pytest.mark.slow
@pytest.mark.parametrize("detail", ["ops", "names"])
def test_draw_rows_of_an_unrolled_network_keep_every_label(detail):
    output = mg.MLP(2, [3, 2, 1], "relu", seed=0).unrolled([1, 2]).sum()
    actual = extract_svg_texts(draw(output, detail=detail, row_count=2))
    expected = extract_svg_texts(draw(output, detail=detail))
    assert not Counter(expected) - Counter(actual)
