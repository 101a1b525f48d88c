"""An output's glob as a regular expression for `grep -P`, since a shell's globs are not Python's.

It is matched against bytes: names that start with `./`, where a folder's ends with a slash.
"""

import re
from fnmatch import fnmatchcase

_TOKEN = re.compile(r"\*+|\[!?+\]?+[^\]]*\]|.", re.DOTALL)
_CHARACTER = r"[^/][\x80-\xbf]*+"
_VISIBLE = r"(?![./]|\z)"


def as_regex(pattern: str) -> str:
    """What lies in a matching folder matches too."""
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    *folders, last = parts if set(parts) - {"**"} else ["*"]
    way = "".join(f"(?:{_VISIBLE}[^/]++/)*" if part == "**" else f"{_name(part)}/" for part in folders)
    end = "/" if pattern.endswith(("/", "/.")) else r"(?:/|\z)"
    return rf"\A\./{way}" + ("" if last == "**" else _name(last) + end)


def _name(part: str) -> str:
    return ("" if part.startswith(".") else _VISIBLE) + "".join(map(_token, _TOKEN.findall(part)))


def _token(token: str) -> str:
    if token[0] == "*":
        return "[^/]*"
    if token == "?":
        return _CHARACTER
    if len(token) == 1:
        return _literal(token)
    negated = token[1] == "!"
    candidates = sorted({*map(chr, range(1, 128)), *token} - {"/"})
    listed = "|".join(_literal(each) for each in candidates if fnmatchcase(each, token) != negated) or "(?!)"
    return f"(?!{listed}){_CHARACTER}" if negated else f"(?:{listed})"


def _literal(character: str) -> str:
    return "".join(rf"\x{byte:02x}" for byte in character.encode())
