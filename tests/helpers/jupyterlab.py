"""Running JupyterLab on 127.0.0.1, isolated from the user's configuration."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import microgrift
from tests.helpers.dependencies import import_optional

STARTUP_TIMEOUT_SECONDS = 120
DIRECTORY_VARIABLES = [
    *("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"),
    *("JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR"),
]


@contextmanager
def start_jupyterlab(directory):
    """Yield a function that writes a notebook of code cells, and returns the URL that opens it."""
    import_optional("jupyterlab")
    nbformat = import_optional("nbformat")
    environment = {
        **os.environ,
        **{name: str(directory / name.lower()) for name in DIRECTORY_VARIABLES},
        "PYTHONPATH": str(Path(microgrift.__file__).parents[1]),
    }
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        f"--ServerApp.root_dir={directory}",
        # These options prevent requests to the internet. News is fetched only after consent.
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]

    def create_notebook(name, *sources):
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, directory / f"{name}.ipynb")
        return f"{info['url']}lab/workspaces/{name}/tree/{name}.ipynb?token={info['token']}"

    with subprocess.Popen(command, env=environment) as process:
        try:
            info = wait_for_server_info(process, Path(environment["JUPYTER_RUNTIME_DIR"]))
            yield create_notebook
        finally:
            process.terminate()


def wait_for_server_info(process, runtime_directory):
    """Return the URL and token that the server writes to `runtime_directory` when it starts."""
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    # The HTML file is written after the JSON file is complete.
    while not any(runtime_directory.glob("jpserver-*-open.html")):
        assert process.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
        time.sleep(0.1)
    return json.loads(next(runtime_directory.glob("jpserver-*.json")).read_text("utf-8"))
