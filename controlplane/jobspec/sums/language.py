"""Every element and attribute of SUMS' language, and what becomes of those that Muster does not act on."""

from difflib import get_close_matches

from controlplane.jobspec.reading import Misread
from controlplane.jobspec.sums.xmltree import Element

# For each element: its attributes, and its children in brackets. `~` marks what has no meaning here.
_LANGUAGE = {
    "job": """
        name simulateSubmission nProcesses maxFilesPerProcess minFilesPerProcess inputOrder splitBy
        fileListSyntax minMemory maxMemory maxEvents minEvents ~mail ~filesPerHour ~eventsPerHour ~softLimits
        ~copyInputLocally ~minStorageSpace ~maxStorageSpace
        <command> <stdin> <stdout> <stderr> <input> <output> <SandBox> <ResourceUsage> <Action>
        ~<Generator> ~<storageService>
    """,
    "stdin": "URL",
    "stdout": "URL discard",
    "stderr": "URL discard",
    "input": "URL nFiles singleCopy ~preferStorage",
    "output": "fromScratch toURL",
    "SandBox": "~installer <Package>",
    "Package": "name <File>",
    "ResourceUsage": "<Memory> <Times> ~<StorageSpace> ~<Priority>",
    "Memory": "<MinMemory> <MaxMemory>",
    "Times": "<MaxWallTime> ~<MinWallTime>",
}


def normalise(job: Element, notices: list[str]) -> None:
    """Spell each name as the schema does, and take out, with a notice, what will not be acted on."""
    if job.tag.lower() != "job":
        raise Misread(job.place, f"the root element is <{job.tag}>; a SUMS file has <job>")
    job.tag = "job"
    idle: dict[str, None] = {}
    unknown: dict[str, str] = {}
    _sift(job, idle, unknown)
    if idle:
        notices.append(f"with no meaning here, and so ignored: {', '.join(idle)}")
    notices += [f"{place}: {name} is not understood, and is ignored" for name, place in unknown.items()]
    if (syntax := job.attributes.get("fileListSyntax", "paths")) != "paths":
        notices.append(f"$FILELIST has plain paths, not {syntax} URLs")
    if events := [name for name in ("minEvents", "maxEvents") if name in job.attributes]:
        notices.append(
            f"{' and '.join(events)} cannot be honoured: tasks get whole files, with all their events"
        )


def _sift(element: Element, idle: dict[str, None], unknown: dict[str, str]) -> None:
    words = {word.lstrip("~").lower(): word for word in _LANGUAGE.get(element.tag, "").split()}

    def spelling(written: str, place: str) -> str | None:
        word = words.get(written.lower())
        if word and not word.startswith("~"):
            return word.strip("<>")
        if word:
            idle[word[1:]] = None
        elif close := get_close_matches(written.lower()[:80], words, n=1, cutoff=0.8):
            meant = words[close[0]].lstrip("~")
            raise Misread(place, f"<{element.tag}> has no {written}; did you mean {meant}?")
        else:
            unknown.setdefault(f"{written[:80]} in <{element.tag}>", place)
        return None

    if element.tag == "command" and element.children:
        fault = f"the command holds an element <{element.children[0].tag}>; write < as &lt;"
        raise Misread(element.children[0].place, fault)
    attributes: dict[str, str] = {}
    for written, value in element.attributes.items():
        if not written.startswith(("xmlns", "xsi:")) and (name := spelling(written, element.place)):
            if name in attributes:
                raise Misread(element.place, f"{name} is given twice; keep one")
            attributes[name] = value.strip()
    element.attributes = attributes
    for child in element.children:
        child.tag = spelling(f"<{child.tag}>", child.place) or ""
        if child.tag == "Action":
            raise Misread(
                child.place, "an <Action> cannot be run; submit it as a job of its own, with --after"
            )
        if child.tag:
            _sift(child, idle, unknown)


def descendants(element: Element, *tags: str) -> list[Element]:
    found = [element]
    for tag in tags:
        found = [child for parent in found for child in parent.children if child.tag == tag]
    return found


def only(element: Element, *tags: str) -> Element | None:
    found = descendants(element, *tags)
    if len(found) > 1:
        raise Misread(found[1].place, f"<{tags[-1]}> is already given at {found[0].place}; keep one")
    return found[0] if found else None


def needed(element: Element, attribute: str) -> str:
    if not element.attributes.get(attribute):
        raise Misread(element.place, f"<{element.tag}> has no {attribute}; add one")
    return element.attributes[attribute]
