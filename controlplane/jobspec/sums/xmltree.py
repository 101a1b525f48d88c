"""XML as elements with lines, with a template's entities filled in. Nothing outside the file is ever read."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from xml.parsers import expat

from controlplane.jobspec.reading import Misread, Source, sendable

MAX_DEPTH = 20
MAX_ELEMENTS = 200_000
MAX_ENTITIES = 1000
MAX_EXPANSION = 64 * 2**20

_PREDEFINED = {"lt", "gt", "amp", "quot", "apos"}
_REFERENCE = re.compile(r"<!--.*?-->|<!\[CDATA\[.*?\]\]>|<\?.*?\?>|&([^#;&\s]+);", re.DOTALL)


@dataclass
class Element:
    tag: str
    attributes: dict[str, str]
    place: str
    children: "list[Element]" = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)


def parse(source: Source, given: Mapping[str, str], notices: list[str]) -> Element:
    """The first pass learns which entities are declared and used. The second parses with all of them."""
    body, declared = _survey(source)
    # A given value is escaped twice, for its declaration and for its use, so it is never read as markup.
    entities = declared | {name: _escape(sendable(value)) for name, value in given.items()}
    used = _used(source, body, entities)
    if missing := [name for name in used if name not in entities]:
        example = ",".join(f"{name}=..." for name in missing)
        fault = f"this template has no value for {', '.join(missing)}; give --entities {example}"
        raise Misread(f"{source.name}:{used[missing[0]]}", fault)
    if unused := [name for name in given if name not in used]:
        notices.append(f"{source.name} does not use {', '.join(unused)} of --entities")
    subset = "".join(f'<!ENTITY {name} "{_escape(entities[name])}">' for name in used)
    return _build(source, f"<!DOCTYPE job [{subset}]>{body}")


def _escape(text: str) -> str:
    return re.sub(r"""[&<>%"'\t\n\r]""", lambda match: f"&#{ord(match[0])};", text)


@contextmanager
def _parser(source: Source) -> Iterator[expat.XMLParserType]:
    parser = expat.ParserCreate()
    try:
        yield parser
    except expat.ExpatError as error:
        remedy = "check the tags, and write & as &amp; and < as &lt;"
        fault = f"the XML cannot be read: {expat.ErrorString(error.code)}; {remedy}"
        raise Misread(f"{source.name}:{error.lineno}", fault) from None
    except (LookupError, ValueError) as error:  # from the codec that the file names
        raise Misread(f"{source.name}:1", f"{error}; save the file as UTF-8, and declare that") from None


def _survey(source: Source) -> tuple[str, dict[str, str]]:
    """What follows the DOCTYPE, on its own lines still, and the entities that the DOCTYPE declares."""
    pieces: list[str] = []
    declared: dict[str, str] = {}
    with _parser(source) as parser:

        def refuse(fault: str) -> Misread:
            return Misread(f"{source.name}:{parser.CurrentLineNumber}", fault)

        def start_doctype(name: str, system: str | None, *_: object) -> None:
            if system:
                raise refuse("an external DTD is not read; declare the entities in this file")

        def declare(name: str, is_parameter: bool, value: str | None, *_: object) -> None:
            if value is None or is_parameter:
                raise refuse(f"{name} is an external or parameter entity, which is not read; give its text")
            if len(declared) == MAX_ENTITIES:
                raise refuse(f"a file may declare {MAX_ENTITIES} entities; use a filelist for many inputs")
            declared[name] = value

        def declare_attribute(element: str, name: str, kind: str, default: str | None, *_: object) -> None:
            if default is not None:
                raise refuse(f"a default for {name} is not read from the DOCTYPE; write it in <{element}>")

        def end_doctype() -> None:
            _check_expansion(source, declared, parser.CurrentLineNumber)
            pieces[:] = ["\n" * (parser.CurrentLineNumber - 1)]

        parser.UseForeignDTD(True)  # so that an undeclared entity is no error yet
        parser.DefaultHandler = pieces.append
        parser.StartDoctypeDeclHandler, parser.EndDoctypeDeclHandler = start_doctype, end_doctype
        parser.EntityDeclHandler, parser.AttlistDeclHandler = declare, declare_attribute
        parser.Parse(source.data, True)
    text = re.sub(r"\r\n?", "\n", "".join(pieces))
    return re.sub(
        r"\A<\?xml\s.*?\?>", lambda match: "\n" * match[0].count("\n"), text, flags=re.DOTALL
    ), declared


def _references(text: str) -> list[str]:
    return [name for name in re.findall(r"&([^#;&\s]+);", text) if name not in _PREDEFINED]


def _check_expansion(source: Source, entities: Mapping[str, str], line: int) -> None:
    """Work out how large the entities are without expanding any."""
    sizes: dict[str, int] = {}
    most_uses = source.data.count(b"&")

    def size(name: str, depth: int) -> int:
        if name not in sizes:
            value = entities.get(name, "")
            is_deep = depth > MAX_DEPTH
            sizes[name] = 0 if is_deep else len(value) + sum(size(it, depth + 1) for it in _references(value))
            if is_deep or sizes[name] * most_uses > MAX_EXPANSION:
                fault = f"the entity {name} expands too far, or refers to itself; write its text out"
                raise Misread(f"{source.name}:{line}", fault)
        return sizes[name]

    for name in entities:
        size(name, 0)


def _used(source: Source, body: str, entities: Mapping[str, str]) -> dict[str, int]:
    """Each entity that the body needs, itself or through another, with the line that first does."""
    used: dict[str, int] = {}
    for match in _REFERENCE.finditer(body):
        wanted = [match[1]] if match[1] and match[1] not in _PREDEFINED else []
        while wanted:
            if (name := wanted.pop()) not in used:
                used[name] = body.count("\n", 0, match.start()) + 1
                wanted += _references(entities.get(name, ""))
            if len(used) > MAX_ENTITIES:
                raise Misread(source.name, f"a file may use {MAX_ENTITIES} entities; write their text out")
    return used


def _build(source: Source, document: str) -> Element:
    stack = [Element("", {}, source.name)]
    count = 0
    with _parser(source) as parser:

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal count
            element = Element(tag, attributes, f"{source.name}:{parser.CurrentLineNumber}")
            if (count := count + 1) > MAX_ELEMENTS or len(stack) > MAX_DEPTH:
                limits = f"{MAX_ELEMENTS} elements, nested {MAX_DEPTH} deep"
                raise Misread(element.place, f"a file may have {limits}; use a filelist for many inputs")
            stack[-1].children.append(element)
            stack.append(element)

        parser.StartElementHandler = start
        parser.EndElementHandler = lambda tag: stack.pop()
        parser.CharacterDataHandler = lambda text: stack[-1].pieces.append(text)
        parser.Parse(document, True)
    return stack[0].children[0]
