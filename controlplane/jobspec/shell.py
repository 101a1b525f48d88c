"""Pieces of the sh prologues that some readers put before a user's script."""

from hashlib import sha256

# It is private to the attempt and outside the task's directory, so nothing in it is taken for a result.
SIDE_FOLDER = '"${MUSTER_INPUT_LIST%/*}"'


def write_file(target: str, content: str) -> str:
    """Code that writes `content`, untouched by the shell, to `target`, which is a word of sh."""
    end = f"END_{sha256(content.encode()).hexdigest()}"  # no text holds its own digest
    return f"cat > {target} <<'{end}'\n" + content.removesuffix("\n") + f"\n{end}\n"
