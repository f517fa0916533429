"""`PlaygroundSession`: the one function from a state to everything that the page shows."""

import json
import reprlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

from ...analysis import ForwardSnapshot, GraphSnapshot, GraphView, format_number
from ...engine import Value
from ...functions import parse_number
from ..explanation import DEFAULT_PAGE_LIMIT, Explanation
from ..forward_page import build_forward_page_data
from ..page import PageData, build_page_data, read_asset, render_html
from .charts import draw_loss_plot
from .descent import describe_descent, run_descent
from .layouts import LayoutCache
from .perturbation import describe_perturbation
from .presets import PRESETS
from .sources import FormulaSource, FunctionSource, Source
from .state import (
    MAX_STEPS_PER_REQUEST,
    PlaygroundState,
    parse_count,
    parse_finite_number,
    parse_state,
    parse_text,
    parse_viewport_size,
)

DEFAULT_VALUE = 1.0
MIN_SLIDER_RANGE = 5.0
SCRIPT_NAMES = ("playground_client.js", "playground_panel.js")


class PlaygroundSession:
    """The Python side of the playground, for any host that can pass JSON to it.

    Parameters
    ----------
    source
        A formula, a function whose parameters are the variables, or None for the first preset.
    values
        The initial number of each variable, or text such as "pi/4". The others start at the
        function's default, or at 1.

    Attributes
    ----------
    values
        The numbers of the last request that succeeded.

    Raises
    ------
    TypeError
        If `source` is neither a string, a function nor None.
    ValueError
        If `source` cannot be evaluated, or if one of `values` is not a finite number or is not
        a variable of `source`.

    Examples
    --------
    >>> session = PlaygroundSession("x^2", {"x": 3})
    >>> session.handle_request({"step_count": 1})["state"]["values"]
    {'x': 2.4}
    """

    def __init__(
        self,
        source: str | Callable[..., Value] | None = None,
        values: Mapping[str, float | str] | None = None,
    ) -> None:
        numbers = {
            name: parse_finite_number(name, parse_number(x) if isinstance(x, str) else x)
            for name, x in (values or {}).items()
        }
        self._function_source = FunctionSource(source) if callable(source) else None
        if self._function_source:
            state = PlaygroundState(values=self._function_source.defaults)
        elif isinstance(source, str):
            state = PlaygroundState(formula=source)
        elif source is None:
            state = PRESETS[0].state
        else:
            raise TypeError(f"source must be a formula or a function, got {type(source).__name__}")
        state = replace(state, values=state.values | numbers)
        initial_source = self._create_source(state)
        for name in numbers:
            if name not in initial_source.names:
                raise ValueError(
                    f"{name} has a value, but is not a variable; "
                    f"the variables are {initial_source.names}"
                )
        self._initial_state = _normalize_state(state, initial_source.names)
        initial_source.evaluate(self._initial_state.values)
        self.values = dict(self._initial_state.values)
        self._layout_cache = LayoutCache()

    def handle_request(self, request: object) -> dict[str, Any]:
        """Return everything that the page shows for a state. No earlier request affects it.

        Parameters
        ----------
        request
            Untrusted JSON. It has any fields of `PlaygroundState`, which default to the initial
            state; `step_count`, the number of descent steps to take first; `follow`, the name of
            the Value to explain; `quiz`, whether to include questions; the `layout_key` of the
            graph that the page already has; and `viewport_size`, the [width, height] in pixels
            that the layout should fit.

        Returns
        -------
        dict
            JSON with the new `state`, the `page` data and the `panel` text and plots, or with
            only an `error` message.
        """
        try:
            if not isinstance(request, dict):
                raise ValueError(f"request must be a JSON object, got {reprlib.repr(request)}")
            reply = self._build_reply(request)
        except (ValueError, RuntimeError, TimeoutError) as error:  # the last two from Graphviz
            return {"error": str(error)}
        self.values = dict(reply["state"]["values"])
        return reply

    def render_html(self, transport_script: str) -> str:
        """Return the whole page, at the initial state.

        Parameters
        ----------
        transport_script
            JavaScript that defines `window.playgroundTransport.request(state)`, which returns a
            promise of the reply from `handle_request`.

        Returns
        -------
        str
            A self-contained HTML document.
        """
        config: dict[str, Any] = {
            "reply": self._build_reply({}),
            "function_name": self._function_source and self._function_source.format_call(),
            "presets": [x._asdict() | {"state": asdict(x.state)} for x in PRESETS],
            "max_step_count": MAX_STEPS_PER_REQUEST,
        }
        page_data = config["reply"].pop("page")
        config_script = f"const playgroundConfig = {json.dumps(config)};".replace("<", "\\u003c")
        return render_html(
            page_data,
            extra_markup=read_asset("playground.html"),
            extra_styles=[read_asset("playground.css")],
            extra_scripts=[transport_script, config_script, *map(read_asset, SCRIPT_NAMES)],
        )

    def _create_source(self, state: PlaygroundState) -> Source:
        return self._function_source or FormulaSource(state.formula, state.values)

    def _build_reply(self, request: dict[str, object]) -> dict[str, Any]:
        state = replace(self._initial_state, **parse_state(request))
        step_count = parse_count("step_count", request.get("step_count", 0), MAX_STEPS_PER_REQUEST)
        source = self._create_source(state)
        state = _normalize_state(state, source.names)
        state, evaluation, failure = run_descent(source, state, step_count)
        state = _normalize_state(state, source.names)  # a variable may have left its slider's range
        snapshot = GraphSnapshot([evaluation.root])
        root_name = snapshot.names[evaluation.root]
        gradients = evaluation.compute_gradients()
        status = failure or describe_descent(state, evaluation, root_name)
        history = state.history or [(0, evaluation.get_result())]
        panel = {
            "variables": [
                {"name": name, "gradient": format_number(gradients[name], 3)}
                for name in source.names
            ],
            "perturbation": describe_perturbation(source, state, evaluation, snapshot),
            "descent": status._asdict() | {"plot": draw_loss_plot(root_name, history)},
        }
        if state.mode == "forward":
            snapshot = ForwardSnapshot(evaluation.root, evaluation.leaves[state.variable])
        page_data = self._build_page_data(GraphView.from_detail(snapshot, state.detail), request)
        return {"state": asdict(state), "page": page_data, "panel": panel}

    def _build_page_data(self, view: GraphView, request: dict[str, object]) -> PageData:
        viewport_size = parse_viewport_size(request.get("viewport_size"))
        is_forward = isinstance(view.snapshot, ForwardSnapshot)
        return (build_forward_page_data if is_forward else build_page_data)(
            view,
            DEFAULT_PAGE_LIMIT,
            Explanation(view).why,
            described_names=[parse_text("follow", request.get("follow", ""))],
            include_quiz=request.get("quiz") is True,
            known_layout_key=parse_text("layout_key", request.get("layout_key", "")),
            create_figure=lambda drawing: self._layout_cache.select_figure(drawing, viewport_size),
            render_svg=self._layout_cache.render_svg,
        )


def _normalize_state(state: PlaygroundState, names: list[str]) -> PlaygroundState:
    """Return `state` with an entry for each of the variables `names`, and for no other."""
    values = {name: state.values.get(name, DEFAULT_VALUE) for name in names}
    return replace(
        state,
        values=values,
        ranges={name: _fit_range(values[name], state.ranges.get(name, 0)) for name in names},
        variable=state.variable if state.variable in names else next(iter(names), ""),
        frozen=[name for name in names if name in state.frozen],
    )


def _fit_range(value: float, slider_range: float) -> float:
    """Return `slider_range` if it contains `value`, so that a slider keeps its scale in a drag."""
    if abs(value) <= max(slider_range, MIN_SLIDER_RANGE):
        return max(slider_range, MIN_SLIDER_RANGE)
    return min(float(f"{2 * abs(value):.0e}"), sys.float_info.max)
