"""`save` and `load`: a model and its optimizer as one `.npz` file that contains no code."""

import io
import json
import math
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..engine import Value, get_base_and_index
from ..utils import Array
from .legacy_checkpoint import construct_legacy_model, load_legacy_state
from .module import Module
from .optimizers import Optimizer
from .serialization import (
    StateDict,
    StateMismatchError,
    collect_named_tensors,
    construct_module,
    get_state_dict,
    set_fitted_attributes,
)

FORMAT, VERSION = "microgrift", 3
MANIFEST_NAME = "__manifest__"
ARRAY_KEY = "__array__"  # in the manifest, {ARRAY_KEY: name} stands for a member of the archive
MAX_BYTES = 2**30

PathLike: TypeAlias = str | os.PathLike[str]


def save(model: Module, path: PathLike, optimizer: Optimizer | None = None) -> None:
    """Write a checkpoint. If that fails, an existing file at `path` is unchanged.

    Parameters
    ----------
    model
        The module whose structure, parameters, state and fitted attributes are saved.
    path
        The file to write. A leading `~` is expanded.
    optimizer
        An optimizer of `model`, whose state is saved so that training can resume exactly.

    Raises
    ------
    ValueError
        If `model` has no arrays or numbers, exceeds the size limit, or is not the model that
        `optimizer` trains.

    Examples
    --------
    >>> import tempfile
    >>> from microgrift import MLP
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save(MLP(2, [4, 1]), f"{directory}/model.npz")
    ...     load(f"{directory}/model.npz")
    MLP(2, [4, 1], 'tanh', output='linear')
    """
    if not isinstance(model, Module):
        raise TypeError(f"save takes a model and then a path, but got {type(model).__name__} first")
    state = model.state_dict()
    if not state:
        raise ValueError(f"{type(model).__name__} has no parameters or state to save")
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "entries": list(state),
        "structure": getattr(state, "structure", None) or get_state_dict(model).structure,
    }
    if optimizer is not None:
        manifest["optimizer_parameters"] = _get_parameter_names(model, optimizer)
        manifest["optimizer"] = optimizer.state_dict()
    arrays = dict(state)

    def convert_to_json(item: object) -> object:
        if isinstance(item, np.ndarray) and item.dtype != object:
            arrays[name := f"{ARRAY_KEY}.{len(arrays)}"] = item
            return {ARRAY_KEY: name}
        return item.tolist() if hasattr(item, "tolist") else str(item)

    text = json.dumps(manifest, default=convert_to_json)
    arrays = {MANIFEST_NAME: np.frombuffer(text.encode(), np.uint8), **arrays}
    size = sum(array.nbytes + 256 for array in arrays.values())  # 256 bytes per header
    if size > MAX_BYTES:
        raise ValueError(f"a checkpoint holds up to {MAX_BYTES:,} bytes, but this needs {size:,}")
    _write_archive(arrays, Path(path).expanduser().resolve())


def _get_parameter_names(model: Module, optimizer: Optimizer) -> list[str | None]:
    """Return the name in `model` of each of the optimizer's parameters, or None if it has none."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"optimizer must be an Optimizer, got {type(optimizer).__name__}")
    names = {get_base_and_index(p)[0]: name for name, p in collect_named_tensors(model)[0].items()}
    parameter_names = [names.get(get_base_and_index(p)[0]) for p in optimizer.params]
    if not any(parameter_names):
        raise StateMismatchError(
            "optimizer has none of the model's parameters; create it from model.parameters()"
        )
    return parameter_names


def _write_archive(arrays: dict[str, Array], path: Path) -> None:
    """Write atomically: to a temporary file, which replaces `path` once it is complete."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: directory {path.parent} does not exist")
    stem = f".{zlib.crc32(os.fsencode(path.name)):08x}"  # of fixed length, for any file name
    # A save that was killed leaves its temporary file behind.
    stale_paths = list(path.parent.glob(f"{stem}.{'[0-9a-f]' * 16}.tmp"))
    temporary_path = path.with_name(f"{stem}.{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary_path, "xb") as file:
            if path.exists():
                shutil.copymode(path, temporary_path)
            with zipfile.ZipFile(file, "w") as archive:
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w") as member:
                        np.save(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary_path, path)
    except FileNotFoundError:
        # A later save to this path may have finished first, and removed this file as stale.
        if not path.exists():
            raise
    finally:
        temporary_path.unlink(missing_ok=True)
    for stale_path in stale_paths:
        with suppress(OSError):
            stale_path.unlink()


def load(path: PathLike, into: Module | None = None, optimizer: Optimizer | None = None) -> Any:
    """Read a checkpoint. Nothing that the file names is imported or executed.

    Parameters
    ----------
    path
        The file to read. A leading `~` is expanded.
    into
        The module to load into. By default, the saved built-in model is constructed.
    optimizer
        An optimizer of `into`, which receives the saved optimizer's hyperparameters and state.

    Returns
    -------
    Module
        `into`, or the new model.

    Raises
    ------
    ValueError
        If the file is corrupt, or does not match `into` or `optimizer`. Both are then unchanged.
    """
    if into is not None and not isinstance(into, Module):
        raise TypeError(f"into must be a Module instance, got {type(into).__name__}")
    if optimizer is not None and into is None:
        raise ValueError(
            "optimizer= requires into=, because an existing optimizer cannot hold the parameters "
            "of a new model; call model = load(path), create the optimizer from "
            "model.parameters(), then call load(path, into=model, optimizer=optimizer)"
        )
    with open(Path(path).expanduser(), "rb") as file, _report_errors(path):
        manifest, state = _read_archive(file)
        if into is None and manifest["version"] == VERSION:
            return construct_module(state)
        model = construct_legacy_model(manifest, state) if into is None else into
    manifest_errors = (LookupError, TypeError, AttributeError, RecursionError)
    with _report_errors(path, manifest_errors), _load_optimizer(optimizer, model, manifest):
        if state.structure is None:
            load_legacy_state(model, manifest, state)
        else:
            model.load_state_dict(state)
            if type(model).load_state_dict is not Module.load_state_dict:
                # An override may pass on a plain dict, which has no fitted attributes.
                set_fitted_attributes(model, state.structure)
    return model


@contextmanager
def _report_errors(
    path: PathLike, corruption_errors: tuple[type[Exception], ...] = (Exception,)
) -> Iterator[None]:
    """Add `path` to errors. Corruption can raise anything in the zip, npy and JSON readers."""
    try:
        yield
    except StateMismatchError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    except corruption_errors as error:
        raise ValueError(
            f"cannot load {path}: it is corrupt, or is not a microgrift checkpoint ({error})"
        ) from error


@contextmanager
def _load_optimizer(
    optimizer: Optimizer | None, model: Module, manifest: dict[str, Any]
) -> Iterator[None]:
    """Load the optimizer's state, and roll it back if the block raises."""
    if optimizer is None:
        yield
        return
    if "optimizer" not in manifest:
        raise StateMismatchError("it has no optimizer state; omit optimizer=, or pass it to save")
    actual, expected = _get_parameter_names(model, optimizer), manifest["optimizer_parameters"]
    if any(saved not in (None, name) for name, saved in zip(actual, expected)):
        raise StateMismatchError(
            f"optimizer has the parameters {actual}, but was saved with {expected}; "
            "create it from the same parameters in the same order"
        )
    previous_state, previous_names = optimizer.state_dict(), set(vars(optimizer))
    optimizer.load_state_dict(manifest["optimizer"])
    try:
        yield
    except BaseException:
        for name in vars(optimizer).keys() - previous_names:
            delattr(optimizer, name)
        optimizer.load_state_dict(previous_state)
        raise


def _read_archive(file: io.BufferedReader) -> tuple[dict[str, Any], StateDict]:
    """Return the manifest and the state dict of a checkpoint of any supported version."""
    with zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > MAX_BYTES:
            raise StateMismatchError(f"it declares {size:,} bytes, and the limit is {MAX_BYTES:,}")
        read_array = cache(partial(_read_array, archive))
        manifest = json.loads(
            read_array(MANIFEST_NAME).tobytes(),
            object_hook=lambda x: read_array(x[ARRAY_KEY]) if x.keys() == {ARRAY_KEY} else x,
        )
        if manifest["format"] != FORMAT:
            raise ValueError(f"its format is {manifest['format']!r}")
        if manifest["version"] > VERSION:
            raise StateMismatchError(
                f"it has format version {manifest['version']}, newer than the version {VERSION} "
                "that this release reads; upgrade microgrift"
            )
        if manifest["version"] == VERSION:
            structure = manifest["structure"]
            structure["fitted_attributes"] = {  # `dict` validates them before a model is modified
                path: dict(attributes)
                for path, attributes in structure["fitted_attributes"].items()
            }
            arrays = {name: read_array(name) for name in manifest["entries"]}
            return manifest, StateDict(arrays, structure, strict=True)
        names = manifest["parameters"] + manifest.get("state", [])
        entries: dict[str, Any] = {name: read_array(name) for name in names}
        for name in manifest.get("values", []):
            entries[name] = Value(entries[name], requires_grad=False)
    return manifest, StateDict(entries)


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as file:
        stream = io.BytesIO(file.read(member.file_size))  # reading to the end verifies the checksum
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.hasobject or math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
        raise ValueError(
            f"{name} declares dtype {dtype} and shape {shape}, which do not match its contents"
        )
    stream.seek(0)
    return np.asarray(np.load(stream, allow_pickle=False))
