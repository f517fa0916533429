"""The entry point for `python -m microgrift`."""

from .cli import main

raise SystemExit(main())
