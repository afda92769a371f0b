"""What a backend reads of an object, and which edits a view of it can carry."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from admitgate._json import Change, Object, Path

WHOLE = ""
_MAX_POINTERS = 256
_MAX_POINTER_BYTES = 512
_POINTER = re.compile(r"(/([^/~]|~[01])*)*")
_IN_EVERY_VIEW: list[Path] = [
    ("apiVersion",),
    ("kind",),
    *(("metadata", name) for name in ("name", "generateName", "namespace", "uid", "deletionTimestamp")),
]


def _parse(pointer: str) -> Path:
    if not _POINTER.fullmatch(pointer):
        raise ValueError(f"reads: {pointer!r} is not a JSON Pointer, such as /spec/containers/*/image")
    segments = [segment.replace("~1", "/").replace("~0", "~") for segment in pointer.split("/")[1:]]
    # All the children of a value are the value.
    while segments and segments[-1] == "*":
        segments.pop()
    return tuple(segments)


def _agree(pattern: Path, path: Path) -> bool:
    return all(wanted in ("*", segment) for wanted, segment in zip(pattern, path, strict=False))


def describe(declared: Sequence[Sequence[str]]) -> list[str]:
    """Joins the reads of all handlers. One that declares none may read anything."""
    if not any(declared):
        return []
    # The parts that are named beside the whole object tell which subresources the backend follows.
    pointers = {pointer if _parse(pointer) else WHOLE for reads in declared for pointer in reads or [WHOLE]}
    return sorted(pointers if _fits(pointers) else _shorten(pointers))


def _fits(pointers: set[str]) -> bool:
    return len(pointers) <= _MAX_POINTERS and all(len(p.encode()) <= _MAX_POINTER_BYTES for p in pointers)


def _shorten(pointers: set[str]) -> set[str]:
    """Returns the whole object, and the fields of the spec that the pointers are within."""
    short = {WHOLE}
    for pointer in pointers - {WHOLE}:
        _, first, *rest = pointer.split("/")
        if first in ("spec", "*"):
            short.add("/".join(["/spec", *rest[:1]]))
    return short if _fits(short) else {WHOLE, "/spec"}


class View:
    """The parts of an object that a request holds."""

    def __init__(self, pointers: Iterable[str]) -> None:
        self._pointers = list(pointers)

    @functools.cached_property
    def _patterns(self) -> list[Path]:
        """Parses the view on demand. One that validators share is long, and mostly lists the reads of each."""
        return [*map(_parse, self._pointers), *_IN_EVERY_VIEW]

    def _holds(self, path: Path) -> bool:
        return any(len(pattern) <= len(path) and _agree(pattern, path) for pattern in self._patterns)

    def _leads_to(self, path: Path) -> bool:
        return any(_agree(pattern, path) for pattern in self._patterns)

    def covers(self, reads: Iterable[str]) -> bool:
        return all(pointer in self._pointers or self._holds(_parse(pointer)) for pointer in reads)

    def permits(self, change: Change) -> bool:
        """Tells whether the gateway takes a change from a mutator that had this view."""
        if change.shifts:
            return self._holds(change.path[:-1])
        if change.appends:
            return self._leads_to(change.path[:-1])
        creates_parent = change.op != "remove" and change.before is None and self._leads_to(change.path)
        return creates_parent or self._holds(change.path)

    def watch(self, document: Object) -> Callable[[], bool]:
        """Returns a test of whether all that is seen only in part is still in its place.

        The patch cannot tell: two containers that have changed places look like two changed images,
        and their unseen fields would stay behind.
        """
        checks: list[tuple[Any, Any, Any]] = []

        def visit(parent: object, path: Path) -> None:
            keys = list(parent) if isinstance(parent, dict) else range(len(parent)) if isinstance(parent, list) else ()
            container: Any = parent
            for key in keys:
                child = (*path, str(key))
                if isinstance(parent, list) or (container[key] is not None and not self._holds(child)):
                    checks.append((parent, key, container[key]))
                if not self._holds(child):
                    visit(container[key], child)

        if not self._holds(()):
            visit(document, ())

        def in_place() -> bool:
            # A list may have been replaced by a new one with the same items.
            successors: dict[int, Any] = {}
            for parent, key, child in checks:
                try:
                    now = successors.get(id(parent), parent)[key]
                except LookupError:
                    return False
                if isinstance(child, list) and isinstance(now, list):
                    successors[id(child)] = now
                elif now is not child:
                    return False
            return True

        return in_place
