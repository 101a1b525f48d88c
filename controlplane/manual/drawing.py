"""Lays out the drawing of the cluster: the head, and a shelf of nodes for each rack or image.

A few nodes get a card each. Many get a tile each, and the drawing grows downwards, so no text shrinks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from controlplane.manual.site import Node, naturally

WIDTH, TOP = 960, 132
TRUNK, LEFT = 24, 48
PADDING, HEADING, GAP = 10, 30, 14
MOST_CARDS, MOST_RACKS = 20, 40
CARD, TILE_HEIGHT = (170, 64), 20
CARD_LETTERS, TILE_LETTERS = 18, 22
LETTER = 6.7  # the width of one in a tile


@dataclass(frozen=True)
class Box:
    node: Node
    label: str
    x: int
    y: int


@dataclass(frozen=True)
class Shelf:
    title: str
    y: int
    height: int
    boxes: list[Box]


@dataclass(frozen=True)
class Drawing:
    cards: bool
    box: tuple[int, int]
    shelves: list[Shelf]
    height: int
    width: int = WIDTH
    trunk: int = TRUNK
    left: int = LEFT


def draw(nodes: Sequence[Node]) -> Drawing:
    cards = len(nodes) <= MOST_CARDS
    labels = _labels([node.name for node in nodes], CARD_LETTERS if cards else TILE_LETTERS)
    room, space = WIDTH - LEFT - 2 * PADDING, 8 if cards else 3
    least = CARD[0] if cards else math.ceil(max(4, *map(len, labels.values())) * LETTER) + 14
    columns = (room + space) // (least + space)
    columns -= columns % 5 if columns > 10 else 0  # so that n1, n21 and n41 line up
    width, height = (room + space) // columns - space, CARD[1] if cards else TILE_HEIGHT
    shelves, y = [], TOP
    for title, members in _shelved(nodes).items():
        boxes = [
            Box(
                node,
                labels[node.name],
                LEFT + PADDING + place % columns * (width + space),
                y + HEADING + place // columns * (height + space),
            )
            for place, node in enumerate(members)
        ]
        shelves.append(Shelf(title, y, boxes[-1].y + height + PADDING - y, boxes))
        y += shelves[-1].height + GAP
    return Drawing(cards, (width, height), shelves, y)


def _shelved(nodes: Sequence[Node]) -> dict[str, list[Node]]:
    racks = [{key.lower(): text for key, text in node.labels.items()}.get("rack") for node in nodes]
    if 2 * sum(map(bool, racks)) > len(nodes) and len(set(racks)) <= MOST_RACKS:
        titles = [f"Rack {rack}" if rack else "With no rack" for rack in racks]
    else:
        titles = [
            f"Image {node.wanted.reference}" if node.wanted else "On their own system" for node in nodes
        ]
    shelves: dict[str, list[Node]] = {title: [] for title in sorted(set(titles), key=naturally)}
    for title, node in zip(titles, nodes, strict=True):
        shelves[title].append(node)
    return shelves


def _labels(names: Sequence[str], letters: int) -> dict[str, str]:
    """Names lose a domain that all share. Long ones lose their start, since they differ at their end."""
    has_one_domain = len({name.partition(".")[2] for name in names}) == 1
    short = {name: name.partition(".")[0] if has_one_domain else name for name in names}
    return {name: text if len(text) <= letters else f"…{text[1 - letters :]}" for name, text in short.items()}
