"""YAML as text with lines. It is built from the parser's events, so no value is guessed to be a number."""

from collections.abc import Iterator

import yaml

from controlplane.jobspec.reading import Misread, Source, Typed

MAX_DEPTH = 20
MAX_VALUES = 500_000
MAX_TEXT = 64 * 2**20
_NULLS = ("", "~", "null", "Null", "NULL")
_USUAL_REMEDY = (
    "use plain spaces, not tabs or no-break spaces, and quote text that has any of : * & % @ ` { ["
)
_REMEDIES = {
    "scanning an alias": 'quote a glob that starts with *, as in "*.txt"',
    "mapping values are not allowed": "indent keys alike, with plain spaces, and quote text that holds ': '",
}


def parse(source: Source) -> Typed:
    text = source.text()
    try:
        return _Builder(source, yaml.parse(text, yaml.CSafeLoader)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fault = " ".join(filter(None, (error.problem, error.context)))
        remedy = next((remedy for sign, remedy in _REMEDIES.items() if sign in fault), _USUAL_REMEDY)
        raise Misread(f"{source.name}:{line}", f"this is not YAML: {fault}; {remedy}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise Misread(f"{source.name}:{line}", "YAML allows no control character; remove it") from None


class _Builder:
    def __init__(self, source: Source, events: Iterator[yaml.Event]) -> None:
        self.name, self.folder = source.name, source.path.parent
        self.events = events
        self.anchors: dict[str | None, tuple[Typed, int, int]] = {}
        self.values = self.characters = 0  # so far, with aliases expanded

    def document(self) -> Typed:
        roots = [
            self.value(next(self.events), 0)
            for event in self.events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        roots = [root for root in roots if root.value is not None]
        if len(roots) > 1:
            raise Misread(roots[1].place, "a second document starts here; keep one job in a file")
        return roots[0] if roots else Typed(None, f"{self.name}:1", self.folder)

    def value(self, event: yaml.Event, depth: int) -> Typed:
        assert isinstance(event, yaml.NodeEvent)
        place = f"{self.name}:{event.start_mark.line + 1 if event.start_mark else 1}"
        if depth > MAX_DEPTH:
            raise Misread(place, f"a job file may nest {MAX_DEPTH} deep; check the brackets")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise Misread(place, f"there is no anchor &{event.anchor}; quote a glob that starts with *")
            typed, values, characters = self.anchors[event.anchor]
            self.count(values, characters, place)
            return typed
        if (tag := getattr(event, "tag", None)) not in (None, "tag:yaml.org,2002:str"):
            raise Misread(place, f"{tag} is read as a YAML tag; quote a value that starts with !")
        values, characters = self.values, self.characters
        if isinstance(event, yaml.ScalarEvent):
            self.count(1, len(event.value), place)
            is_null = event.value in _NULLS and not event.style and not tag
            typed = Typed(None if is_null else event.value, place, self.folder)
        else:
            self.count(1, 0, place)
            children = list(self.children(depth + 1))
            is_list = isinstance(event, yaml.SequenceStartEvent)
            typed = Typed(children if is_list else _mapping(children), place, self.folder)
        self.anchors[event.anchor] = typed, self.values - values, self.characters - characters
        return typed

    def children(self, depth: int) -> Iterator[Typed]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield self.value(event, depth)

    def count(self, values: int, characters: int, place: str) -> None:
        self.values += values
        self.characters += characters
        if self.values > MAX_VALUES or self.characters > MAX_TEXT:
            limits = f"{MAX_VALUES} values and {MAX_TEXT >> 20}M of text"
            raise Misread(place, f"with its aliases expanded, a job file may have {limits}; use globs")


def _mapping(children: list[Typed]) -> dict[str, Typed]:
    own: dict[str, Typed] = {}
    merged: dict[str, Typed] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            raise Misread(key.place, "a key must be plain text; quote it, or the value that it is part of")
        if key.value == "<<":
            for other in value.value if isinstance(value.value, list) else [value]:
                if not isinstance(other.value, dict):
                    raise Misread(key.place, "<< merges mappings; give it an alias of one")
                merged = other.value | merged
        elif key.value in own:
            raise Misread(key.place, f"{key.value[:80]} is already given at {own[key.value].place}; keep one")
        else:
            own[key.value] = value._replace(place=key.place)
    return merged | own
