"""The HTML page of a `Movie`, in a browser."""

import pytest

import microgrift as mg
from tests.helpers.browser import launch_chromium, open_page_factory
from tests.helpers.plotting import XOR_DATA

pytestmark = pytest.mark.slow

READ_PANELS = "[...panels.children].map((canvas) => canvas.toDataURL()).join()"


@pytest.fixture(scope="module")
def open_movie(tmp_path_factory):
    """A function that opens a movie of four panels and the frames 0 to 3, in a given viewport."""
    model = mg.MLP(2, [4, 1], seed=0)
    mg.fit(model, *XOR_DATA, epochs=3, callback=(movie := mg.Movie(model, *XOR_DATA)))
    source, directory = movie.render("html"), tmp_path_factory.mktemp("movie")
    with launch_chromium() as browser, open_page_factory(browser, directory) as open_page:
        yield lambda width=1280, height=720: open_page(source, width, height)


def test_movie_page_plays_offline(open_movie):
    page = open_movie(360, 640)
    first_url, first_panels = page.get_attribute("#image", "src"), page.evaluate(READ_PANELS)
    page.click("#play")
    page.wait_for_function("slider.value === '3' && image.naturalWidth > 0")
    assert page.get_attribute("#image", "src") != first_url
    assert page.evaluate(READ_PANELS) != first_panels
    assert page.inner_text("#title").startswith("step 3: ")
    page.locator("#slider").fill("0")
    assert page.get_attribute("#image", "src") == first_url


@pytest.mark.parametrize("focused_id", ["slider", "image"])
def test_movie_page_steps_with_presentation_remote_keys(open_movie, focused_id):
    page = open_movie()
    page.click(f"#{focused_id}")
    keys = "Home PageUp PageDown ArrowRight Space PageDown ArrowLeft Shift+Space PageUp End"
    actual = []
    for key in keys.split():
        page.keyboard.press(key)
        actual.append(int(page.input_value("#slider")))
    assert actual == [0, 0, 1, 2, 3, 3, 2, 1, 0, 3]


@pytest.mark.parametrize("key", ["Space", "Enter"])
def test_movie_page_play_button_acts_and_keeps_the_focus(open_movie, key):
    page = open_movie()
    page.evaluate("() => { window.setInterval = () => 1; }")  # playback stays at frame 0
    page.press("#play", key)
    assert (page.inner_text("#play"), page.input_value("#slider")) == ("Pause", "0")
    page.keyboard.press("PageDown")
    assert (page.inner_text("#play"), page.input_value("#slider")) == ("Play", "1")
    assert page.evaluate("document.activeElement.id") == "play"


def test_movie_page_stacks_readable_panels_on_a_phone(open_movie):
    page = open_movie(360, 640)
    canvases = page.locator("canvas").all()
    boxes = [canvas.bounding_box() for canvas in canvases]
    assert len(boxes) == 4 and not page.is_visible("#image")
    assert all(a["y"] + a["height"] <= b["y"] for a, b in zip(boxes, boxes[1:]))
    for canvas, box in zip(canvases, boxes):  # a 10 pt label has 13.9 pixels in the image
        assert 13.9 * box["width"] / int(canvas.get_attribute("width")) >= 10
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#play").bounding_box()["y"] < 640


def test_movie_page_fits_a_projector_without_scrolling(open_movie):
    page = open_movie(1280, 720)
    assert page.is_visible("#image") and not page.is_visible("#panels")
    assert page.evaluate("document.documentElement.scrollHeight") == 720
