"""Reading tables from each library, and string labels."""

import datetime
import decimal
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_iris

import microgrift as mg
from microgrift import MLP, Layer, Neuron, fit
from tests.helpers.dependencies import import_optional
from tests.helpers.training import (
    Wrapper,
)

IRIS = load_iris()
IRIS_LABELS = IRIS.target_names[IRIS.target].tolist()
TABLES = {
    "pandas": pd.DataFrame,
    "pandas, by year": lambda columns: pd.DataFrame({int(k): x for k, x in columns.items()}),
    "polars": lambda columns: import_optional("polars").DataFrame(columns),
    "pyarrow": lambda columns: import_optional("pyarrow").table(columns),
}
LABELS = {
    "list": list,
    "array": np.array,
    "column": lambda labels: pd.DataFrame({"kind": labels}),
    "series": pd.Series,
    "category": lambda labels: pd.Series(labels, dtype="category"),
    "polars": lambda labels: import_optional("polars").Series(labels),
    "polars category": lambda labels: (pl := import_optional("polars")).Series(
        labels, dtype=pl.Categorical
    ),
    "pyarrow": lambda labels: import_optional("pyarrow").chunked_array([labels]),
    "pyarrow category": lambda labels: import_optional("pyarrow").array(labels).dictionary_encode(),
}
INPUTS = [0.0, 1.0, 2.0, 3.0]
DATES = [datetime.date(2020, 1, day) for day in range(1, 5)]
CONTAINERS = {
    "list": lambda columns: [list(row) for row in zip(*columns.values())],
    "array": lambda columns: np.array(list(columns.values()), object).T,
    **{name: TABLES[name] for name in ("pandas", "polars", "pyarrow")},
}
INVALID_COLUMNS = [  # the cells, and the row and content that the error must report
    (["1", "2", "?", "4"], 2, r"'\?'"),
    (["1", "2", "", "4"], 2, "''"),
    (["1.5", "2.5", "3.5", "4.o"], 3, "'4.o'"),
    (["1", "2,5", "3,5", "4"], 1, "'2,5'"),
    (["900", "$1,200", "$1,300", "$1,400"], 1, r"'\$1,200'"),
    (["1 kg", "2 kg", "3 kg", "4 kg"], 0, "'1 kg'"),
    (["1.5", "2.5", "3.5", "4.5"], 0, "'1.5'"),
    (DATES, 0, "2020-01-01"),
    ([datetime.datetime(2020, 1, 1, hour) for hour in range(4)], 0, "2020-01-01"),
    ([datetime.time(hour) for hour in range(4)], 0, "00:00:00"),
    ([datetime.timedelta(day) for day in range(4)], 0, "0"),
]


def test_model_rejects_reordered_columns(tmp_path):
    table = pd.DataFrame({"area": [50, 80, 120, 70], "rooms": [2, 3, 3, 1]})
    swapped, price = table[["rooms", "area"]], 2 * table["area"] + 10 * table["rooms"]
    model = Neuron(2, "linear", seed=0)
    with pytest.raises(ValueError, match="order"):
        fit(model, table, price, validation=(swapped, price))
    with pytest.raises(ValueError, match="order"):
        fit(Layer(1, 2, "linear"), price, table, validation=(price, swapped))
    fit(model, table, price)
    mg.save(model, tmp_path / "model.npz")
    for candidate in (model, mg.load(tmp_path / "model.npz")):
        for function in (candidate, candidate.predict, partial(fit, candidate, y=price)):
            for other in (swapped, table.rename(columns={"rooms": "price"})):
                with pytest.raises(ValueError, match=r"columns \['area', 'rooms'\], but got"):
                    function(other)
        with pytest.raises(ValueError, match="order"):
            candidate.predict(swapped.iloc[0])
        assert_allclose(candidate.predict(table.iloc[0]), price[0])
        assert_allclose(candidate.predict(table), price)
        assert_allclose(candidate.predict(table.to_numpy()), price)


def test_fit_does_not_treat_series_index_as_columns():
    x, neuron = pd.Series([3, 1, 2], ["a", "b", "c"]), Neuron(1, "linear", seed=0)
    fit(neuron, x, 2 * x)
    assert_allclose(neuron.predict(x.sort_values()), [2, 4, 6])
    fit(neuron, x.to_frame("x"), 2 * x)
    assert_allclose(neuron.predict(x), [6, 2, 4])


@pytest.mark.parametrize("create_container", TABLES.values(), ids=TABLES)
def test_model_checks_column_names_of_each_table_type(create_container):
    a, b, y = [1, 2, 3, 5], [0.5, 0.0, 2.0, 1.0], [3.5, 4, 12, 13]
    fit(model := Neuron(2, "linear"), table := create_container({"2020": a, "2021": b}), y)
    assert_allclose(model.predict(table), y)
    for function in (model, model.predict, model.classify, mg.compile(lambda x: model(x).sum())):
        with pytest.raises(ValueError, match="select those in that order"):
            function(create_container({"2021": b, "2020": a}))
    with pytest.raises(ValueError, match="in row 1, column 2021"):
        fit(model, create_container({"2020": a, "2021": [1, None, 2, 3]}), y)


def test_fit_accepts_reset_index_on_one_side_of_shuffled_split():
    y = pd.Series([2.0, 4, 6], [7, 0, 2])
    fit(model := Neuron(1, "linear"), pd.DataFrame([1, 2, 3]), y)
    assert_allclose(model.predict(5), 10)


@pytest.mark.parametrize("create_container", LABELS.values(), ids=LABELS)
def test_fit_accepts_string_labels_in_each_container(create_container, tmp_path):
    fit(
        model := MLP(4, [8, 3], seed=0),
        IRIS.data[::-1],
        create_container(IRIS_LABELS[::-1]),
        epochs=200,
    )
    mg.save(model, tmp_path / "model.npz")
    for candidate in (model, mg.load(tmp_path / "model.npz")):
        assert candidate.classes == ["setosa", "versicolor", "virginica"]
        assert np.mean(candidate.classify(IRIS.data) == IRIS_LABELS) > 0.95
        assert candidate.classify(IRIS.data[0]) == "setosa"


def test_fit_keeps_numeric_categories_after_subset_of_classes():
    grades = pd.Series(np.array([10, 30, 20])[IRIS.target], dtype="category")
    fit(model := MLP(4, [8, 3], seed=0), IRIS.data, grades, epochs=200)
    fit(model, IRIS.data[:100], grades[:100], epochs=1)
    assert model.classes == [10, 20, 30] and np.mean(model.classify(IRIS.data) == grades) > 0.9


def assert_cell_is_reported(function, row, column, content):
    with pytest.raises((TypeError, ValueError), match=content) as error:
        function()
    assert f"in row {row}, column {column}" in str(error.value)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("cells, row, content", INVALID_COLUMNS)
def test_invalid_input_cell_is_reported(cells, row, content, container):
    model, X = MLP(2, [1]), CONTAINERS[container]({"area": INPUTS, "price": cells})
    for function in (
        lambda: fit(model, X, INPUTS),
        lambda: fit(model, np.eye(4, 2), INPUTS, validation=(X, INPUTS)),
        lambda: model(X),
        lambda: model.unrolled(X),
        lambda: model.predict(X),
        lambda: model.classify(X),
        lambda: Neuron(2)(X),
        lambda: Wrapper(model)(X),
    ):
        assert_cell_is_reported(function, row, "price" if container in TABLES else 1, content)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("cells, row, content", INVALID_COLUMNS)
def test_invalid_target_cell_is_reported(cells, row, content, container):
    y = CONTAINERS[container]({"price": cells})
    for function in (
        lambda: fit(MLP(1, [1]), INPUTS, y),
        lambda: fit(Wrapper(MLP(1, [1])), INPUTS, y),
        lambda: fit(MLP(1, [1]), INPUTS, INPUTS, validation=(INPUTS, y)),
    ):
        assert_cell_is_reported(function, row, "price" if container in TABLES else 0, content)


@pytest.mark.parametrize(
    "y, content",
    [([1, 2, "?", 4], r"'\?' in row 2"), (["$1,200", "$1,300", "$5", "$7"], "'.1,200' in row 0")],
)
def test_numeric_target_is_not_read_as_one_class_per_row(y, content):
    with pytest.raises(TypeError, match=content):
        fit(MLP(1, [4]), INPUTS, y)


def create_chunked_dictionary(labels):
    pyarrow = import_optional("pyarrow")
    chunks = [labels[:3], labels[3:]]
    return pyarrow.chunked_array([pyarrow.array(chunk).dictionary_encode() for chunk in chunks])


@pytest.mark.parametrize("output_count", [2, 3])
@pytest.mark.parametrize(
    "create_labels",
    [
        lambda: ["a", "b", np.nan, "a"],
        lambda: np.array(["a", "b", np.nan, "a"]),
        lambda: ["a", "b", "", "a"],
        lambda: np.ma.array(["a", "b", "c", "a"], mask=[0, 0, 1, 0]),
        lambda: pd.Series(["a", "b", None, "a"], dtype="string"),
        lambda: pd.Series([1, 2, None, 1], dtype="category"),
        lambda: LABELS["polars category"](["a", "b", None, "a"]),
        lambda: create_chunked_dictionary(["a", "b", None, "a"]),
        lambda: create_chunked_dictionary([1, 2, None, 1]),
        lambda: import_optional("pyarrow").table(
            {"y": create_chunked_dictionary(["a", "b", None, "a"])}
        ),
    ],
)
def test_missing_label_is_reported(create_labels, output_count):
    with pytest.raises(ValueError, match=r"(missing value|nan) in row 2"):
        fit(MLP(1, [output_count]), INPUTS, create_labels())


def test_null_in_dictionary_input_column_is_not_replaced():
    X = import_optional("pyarrow").table(
        {"a": INPUTS, "b": create_chunked_dictionary([1, 2, None, 1])}
    )
    assert np.isnan(MLP(2, [1]).predict(X)).tolist() == [False, False, True, False]
    assert_cell_is_reported(lambda: fit(MLP(2, [1]), X, INPUTS), 2, "b", "nan")


def test_missing_value_marker_is_reported_if_model_has_no_output_for_it():
    with pytest.raises(ValueError, match=r"missing value in row 2: '\?'"):
        fit(MLP(1, [1]), INPUTS, ["yes", "no", "?", "no"])


def test_label_variants_are_listed():
    y, message = ["no", "no ", "No", "yes"], r"'no' \(row 0\), 'no ' \(row 1\), 'No' \(row 2\)"
    with pytest.raises(ValueError, match=message):
        fit(MLP(1, [2]), INPUTS, y)
    with pytest.warns(UserWarning, match=message) as warnings:
        fit(MLP(1, [4]), INPUTS, y, epochs=1)
    assert warnings[0].filename == __file__


@pytest.mark.parametrize("variant", ["cafe\u0301", "café.", "caf"])
def test_misspelled_label_is_reported_if_model_has_no_output_for_it(variant):
    with pytest.raises(ValueError, match=rf"'{variant}' \(row 3\)"):
        fit(MLP(1, [1]), range(5), ["café", "bar", "café", variant, "bar"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("create_labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize(
    "expected",
    [
        ["1st", "2nd", "3rd"],
        ["10-20", "20-30"],
        ["0", "1"],
        ["1", "2", "3+"],
        ["2", "4", "more"],
        ["0.5", "1.0"],
        ["EU", "NA"],
        ["+", "-"],
        [" ", "A", "a"],
    ],
    ids=str,
)
def test_labels_resembling_invalid_cells_are_classes(expected, create_labels):
    model = MLP(1, [len(expected)], seed=0)
    fit(model, np.arange(2 * len(expected)), create_labels(expected * 2), epochs=1)
    assert model.classes == expected


def test_unknown_validation_label_is_reported_with_row():
    with pytest.raises(ValueError, match=r"'c' is not one of.*row 1"):
        fit(MLP(1, [2]), [1, 2], ["a", "b"], validation=([1, 2], ["a", "c"]))


@pytest.mark.parametrize(
    "create_table, message",
    [
        (lambda: sparse.csr_matrix(np.eye(2)), r"type csr_matrix.*toarray\(\)"),
        (lambda: {"a": [1, 2], "b": [3, 4]}, "type dict.*DataFrame"),
        (
            lambda: import_optional("polars").LazyFrame({"a": [1, 2]}),
            r"type LazyFrame.*collect\(\)",
        ),
        (lambda: iter([[1, 2], [3, 4]]), "type list_iterator"),
        (lambda: "data.csv", "type str"),
        (lambda: [[1, 2], [3]], r"row 1, \[3\], has shape \(1,\)"),
    ],
)
def test_unsupported_container_is_named(create_table, message):
    model = MLP(2, [1])
    for function in (
        lambda table: fit(model, table, [1, 2]),
        lambda table: fit(model, np.eye(2), table),
        model,
        model.predict,
        Neuron(2),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            function(create_table())


@pytest.mark.parametrize("create_table", CONTAINERS.values(), ids=CONTAINERS)
def test_mixed_numeric_columns_are_converted(create_table):
    prices = [decimal.Decimal("1.5"), decimal.Decimal("2.5")]
    table = create_table({"a": [True, False], "b": [2, 3], "c": [0.5, 1.0], "d": prices})
    model = MLP(4, [2], seed=0)
    assert_allclose(model.predict(table), model.predict([[1, 2, 0.5, 1.5], [0, 3, 1, 2.5]]))


@pytest.mark.parametrize("create_table", TABLES.values(), ids=TABLES)
def test_predict_of_custom_module_reports_date_column(create_table):
    with pytest.raises(TypeError, match="2020-01-01 in row 0, column 1"):
        Wrapper(MLP(2, [1])).predict(create_table({"1": INPUTS, "2": DATES}))
