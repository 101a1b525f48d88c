"""Reads a manual as a browser would."""

from html.parser import HTMLParser
from typing import NamedTuple


class Block(NamedTuple):
    on: str  # site, head or user
    commands: str


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.blocks, self.codes, self._opened = [], "", {}, [], {}
        self.feed(html)
        self.words = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self.text += " " * (tag in ("td", "th", "small", "div"))
        self._opened[tag] = dict(attrs), len(self.text)

    def handle_data(self, data):
        self.text += data

    def handle_endtag(self, tag):
        attributes, start = self._opened[tag]
        if tag == "pre":
            self.blocks[attributes["id"]] = Block(attributes["data-on"], self.text[start:])
        elif tag == "code":
            self.codes.append(self.text[start:])


def blocks_in(folder):
    """The commands that a manual prints, by their block's id."""
    pages = (Page(path.read_text()) for path in folder.glob("*.html"))
    return {name: block for page in pages for name, block in page.blocks.items()}
