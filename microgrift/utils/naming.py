"""Default labels, and the generation of unique names."""

from collections.abc import Iterable

from .pickling import Picklable


class DefaultName(Picklable, str):
    """A label assigned by the library, such as `z1`. The user's variable name takes precedence."""


class NameGenerator:
    """Generates names that differ from one another and from `reserved_names`."""

    def __init__(self, reserved_names: Iterable[str] = (), separator: str = "_") -> None:
        self._use_counts = dict.fromkeys(reserved_names, 1)
        self._last_suffixes: dict[str, int] = {}
        self._separator = separator

    def reserve_name(self, preferred_name: str) -> str:
        """Return `preferred_name` if it is unused, and otherwise that name with a suffix."""
        name = preferred_name
        while name in self._use_counts:
            self._use_counts[preferred_name] += 1
            name = f"{preferred_name}{self._separator}{self._use_counts[preferred_name]}"
        self._use_counts[name] = 1
        return name

    def generate_numbered_name(self, prefix: str) -> str:
        """Return the next unused name of `prefix1`, `prefix2` and so on."""
        suffix = self._last_suffixes.get(prefix, 0) + 1
        while f"{prefix}{suffix}" in self._use_counts:
            suffix += 1
        self._last_suffixes[prefix] = suffix
        return self.reserve_name(f"{prefix}{suffix}")
