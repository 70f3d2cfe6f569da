"""Parses XML of any size in bounded memory."""

from collections.abc import Iterator, Set
from typing import IO
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser

from audit_assets.ingest.formats.errors import LimitError

_BLOCK = 2**16
_MARKUP_BYTES = 2**20
"""Room for the tags around a line's worth of text."""
_DEEPEST = 32


def get_tag(element: Element) -> str:
    """Return the tag without its namespace, which differs in Excel's strict format."""
    return element.tag.rpartition("}")[2]


def stream_elements(
    xml: IO[bytes], tags: Set[str], max_line_bytes: int
) -> Iterator[tuple[str, Element]]:
    """Yield each whole element that has one of these tags, after its parent's tag.

    All else is dropped as it is read. `iterparse` would hold an element of any size until its end.
    """
    builder = TreeBuilder()
    top, parser, held = builder.start("top", {}), XMLParser(target=builder), 0
    while block := xml.read(_BLOCK):
        is_start = not len(top)
        parser.feed(block)
        if is_start and not held and b"<!ENTITY" in block.replace(b"\0", b""):
            raise ValueError("its XML defines entities")
        if is_start and len(block) == _BLOCK and not len(top):
            raise ValueError("its XML does not begin")
        finished = _detach_finished(top, tags)
        held = 0 if finished else held + len(block)
        if held > max_line_bytes + _MARKUP_BYTES:
            raise LimitError("the length of a row or a string", "max_line_bytes", max_line_bytes)
        for parent, element in finished:
            yield from _find(parent, element, tags)
    parser.close()
    yield from _find("", top, tags)


def _detach_finished(node: Element, tags: Set[str]) -> list[tuple[str, Element]]:
    """Take from a growing tree the elements that a later sibling shows to be whole."""
    finished: list[tuple[str, Element]] = []
    for _ in range(_DEEPEST):
        if not len(node) or (parent := get_tag(node)) in tags:
            return finished
        finished += [(parent, child) for child in node[:-1]]
        del node[:-1]
        node = node[0]
    raise ValueError("its XML is nested too deeply")


def _find(parent: str, element: Element, tags: Set[str]) -> Iterator[tuple[str, Element]]:
    waiting = [(parent, element)]
    while waiting:
        parent, element = waiting.pop()
        if (tag := get_tag(element)) in tags:
            yield parent, element
        else:
            waiting += [(tag, child) for child in reversed(element)]
