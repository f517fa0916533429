"""The address of the local server, to which copied links refer."""

# The port is part of a copied link, so the default is the same in every run.
DEFAULT_PORT = 8642


def format_server_url(port: int) -> str:
    """Return the URL of the page that `microgrift playground` serves on `port`."""
    return f"http://127.0.0.1:{port}/"
