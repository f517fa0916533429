"""The latency of the playground in Chromium, from a slider event to the updated page."""

import shutil
import threading
import time
from pathlib import Path

import numpy as np

from microgrift.cli.server import PlaygroundServer
from microgrift.explanation import PlaygroundSession
from microgrift.explanation.playground.presets import PRESETS

from .report import format_duration, format_markdown_table

WARMUP_COUNT = 20
SAMPLE_COUNT = 200
NETWORK_FORMULA = (
    "h1 = tanh(u1*x1 + u2*x2 + a); h2 = tanh(w1*x1 + w2*x2 + b); y = p*h1 + q*h2 + c; L = (y - 1)^2"
)
WORKLOADS = [  # the name, the preset to load or the formula, and the target in seconds
    ("a neuron, every op", "y = tanh(w*x + b); L = (y - t)^2", 0.03),
    ("a 2-2-1 network, one sample, every op", NETWORK_FORMULA, 0.06),
    ("a 2-2-1 network, the four samples of XOR", "XOR", 0.06),
]


class TimedSession(PlaygroundSession):
    """A session that records the duration of each request in `request_seconds`."""

    def __init__(self, source):
        self.request_seconds = []
        super().__init__(source)

    def handle_request(self, request):
        start_time = time.perf_counter()
        reply = super().handle_request(request)
        self.request_seconds.append(time.perf_counter() - start_time)
        assert "error" not in reply, reply
        return reply


def measure_slider_events(browser, source):
    """Return the seconds of each event until the update and the paint, and of each stage."""
    is_preset = source in [preset.title for preset in PRESETS]
    script = Path(__file__).with_name("playground.js").read_text("utf-8")
    session = TimedSession("x" if is_preset else source)
    with PlaygroundServer(session, port=0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(server.url)
        if is_preset:
            page.get_by_label("Example").select_option(source)
            page.locator("#playground-description").filter(has_text=" ").wait_for()
        milliseconds = page.evaluate(script, WARMUP_COUNT + SAMPLE_COUNT)
        page.close()
        server.shutdown()
    replied, updated, painted = np.array(milliseconds[-SAMPLE_COUNT:]).T / 1000
    python = np.array(session.request_seconds[-SAMPLE_COUNT:])
    return updated, painted, [python, replied - python, updated - replied]


def build_table():
    from playwright.sync_api import sync_playwright

    rows = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, source, target_seconds in WORKLOADS:
            updated, painted, stages = measure_slider_events(browser, source)
            median, percentile_95 = np.percentile(updated, [50, 95])
            target = format_duration(target_seconds)
            rows.append(
                [
                    name,
                    *map(format_duration, [median, percentile_95]),
                    target + (", **missed**" if percentile_95 > target_seconds else ""),
                    *(format_duration(np.median(seconds)) for seconds in [*stages, painted]),
                ]
            )
    header = ["graph", "median", "95th percentile", "target"]
    return format_markdown_table([*header, "Python", "HTTP", "page", "until painted"], rows)
