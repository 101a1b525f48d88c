"""Where the Ansible bundle is: inside the package from a wheel, or around it in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
BUNDLE = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parent


def search_path(kind: str) -> list[Path]:
    """The folders of `images` or `roles`: the site's own, in the current folder, and then Muster's."""
    return list(dict.fromkeys([Path.cwd() / kind, BUNDLE / kind]))
