"""The layout that the playground selects for a viewport."""

import pytest

from microgrift.explanation import PlaygroundSession

NEURON = "y = tanh(wx + b); L = (y - 1)^2"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("viewport_size", "expected_row_count", "expected_slopes"),
    [
        (None, 1, True),
        ([2000, 800], 1, True),
        ([970, 480], 2, True),
        ([390, 220], 2, False),
        ([0, 0], 1, True),  # no layout is legible
    ],
)
def test_layout_fits_viewport_size(viewport_size, expected_row_count, expected_slopes):
    reply = PlaygroundSession(NEURON).handle_request({"viewport_size": viewport_size})
    svg = reply["page"]["svg"]
    actual = svg.count('class="cluster"') or 1, "slope" in svg
    assert actual == (expected_row_count, expected_slopes)


@pytest.mark.parametrize("viewport_size", ["wide", [1], [1.5, 2], [-1, 2]])
def test_invalid_viewport_size_is_reported(viewport_size):
    reply = PlaygroundSession(NEURON).handle_request({"viewport_size": viewport_size})
    assert "viewport_size must be" in reply["error"]
