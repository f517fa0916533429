"""Output formats: choosing one from a file name, and embedding a page in a notebook."""

import html
import os
from collections.abc import Collection
from pathlib import Path


def embed_in_iframe(page: str, height: int, fallback_html: str) -> str:
    """Wrap `page` in an iframe, which isolates its ids, styles and key bindings from a notebook.

    An untrusted notebook removes the iframe, and displays `fallback_html`. The style rule applies
    to the whole notebook, so it selects only a fallback whose own iframe is present.
    """
    return (
        "<style>iframe + .microgrift-fallback { display: none }</style>"
        f'<iframe sandbox="allow-scripts" title="microgrift" srcdoc="{html.escape(page)}" '
        f'style="width:100%;height:{height}px;border:1px solid #d5dae0;border-radius:6px"></iframe>'
        f'<div class="microgrift-fallback">{fallback_html}</div>'
    )


def get_file_format(path: str | os.PathLike[str], file_formats: Collection[str]) -> str:
    """Return the suffix of `path` without its dot. It must be one of `file_formats`."""
    file_format = Path(path).suffix.lower().removeprefix(".")
    if file_format not in file_formats:
        raise ValueError(
            f"cannot save to path={os.fspath(path)!r}: "
            f"the file name must end in .{', .'.join(file_formats)}"
        )
    return file_format
