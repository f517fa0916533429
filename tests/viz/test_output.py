"""Pages that are embedded in a notebook."""

import re

import pytest

import microgrift as mg
from tests.helpers.browser import launch_chromium


@pytest.mark.slow
def test_sanitized_output_keeps_its_text_beside_a_live_output():
    live_html = mg.explain(mg.Value(2, "x") * 3)._repr_html_()
    # JupyterLab's sanitizer removes iframe and style elements, and keeps class attributes.
    sanitized_html = re.sub(r"<(iframe|style)\b.*?</\1>", "", live_html, flags=re.DOTALL)
    with launch_chromium() as browser:
        page = browser.new_page()
        page.set_content("".join(f"<div>{x}</div>" for x in (live_html, sanitized_html)))
        actual = [text.is_visible() for text in page.locator("pre").all()]
    assert actual == [False, True]
