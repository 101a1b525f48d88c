"""A folder that holds a copy of the manual."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

SITES_COPY, HEADS_COPY = Path("manual"), Path("/var/lib/muster/manual")


def write_files(folder: Path, files: Mapping[str, str], rehearsal: bool = False) -> bool:
    """Each appears whole, and all else in the folder is left alone. Returns whether any changed."""
    fresh = {folder / name: text.encode(errors="backslashreplace") for name, text in files.items()}
    stale = {path: data for path, data in fresh.items() if not path.is_file() or path.read_bytes() != data}
    if stale and not rehearsal:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as drafts:
            for path, data in stale.items():
                with Path(drafts, path.name).open("wb") as draft:
                    draft.write(data)
                    draft.flush()
                    os.fsync(draft)
                Path(drafts, path.name).replace(path)
    return bool(stale)
