import datetime

import numpy as np
import pandas as pd
import pytest

import microgrift as mg
from microgrift.utils import get_column_names


@pytest.mark.parametrize(
    "table, expected",
    [
        (pd.DataFrame({"a": [1], 2: [3]}), ("a", "2")),
        (pd.DataFrame({"column_names": [1]}), ("column_names",)),
        (pd.Series({"columns": 1}), ()),
        (np.ones((2, 2)), ()),
    ],
)
def test_get_column_names_returns_strings_only_for_a_table(table, expected):
    assert get_column_names(table) == expected


@pytest.mark.parametrize("library, constructor", [("polars", "DataFrame"), ("pyarrow", "table")])
@pytest.mark.parametrize("convert", [mg.Value, mg.compile(lambda x: (x * mg.Value(1.0)).sum())])
def test_to_data_rejects_date_column_beside_numbers(library, constructor, convert):
    create_table = getattr(pytest.importorskip(library), constructor)
    with pytest.raises(TypeError, match="real number.*2020"):
        convert(create_table({"day": [datetime.date(2020, 1, 2)], "price": [1.5]}))
    actual = mg.Value(create_table({"count": [1, 2], "price": [1.5, 2.5]}))
    assert actual.data.tolist() == [[1, 1.5], [2, 2.5]]
