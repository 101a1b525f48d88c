"""From a definition to an image in the store. The role `muster_image` does the work."""

import os
import platform
import shutil
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import msgspec

from controlplane.model.errors import BadInput
from controlplane.model.units import format_duration, format_size
from controlplane.provision import image_contents
from controlplane.provision.files import file_digest, is_executable, locked, publishing, value_digest
from controlplane.provision.host import require_root, require_tools
from controlplane.provision.image_definition import Definition
from controlplane.provision.image_store import MANIFEST, ROOT, Image, built_images, store
from controlplane.provision.playbook import run_playbook


def build_image(definition: Definition, say: Callable[[str], None], *, afresh: bool = False) -> Image:
    """The definition's image, built unless it is in the store. `afresh` builds its whole line anyway."""
    parent = build_image(definition.parent, say, afresh=afresh) if definition.parent else None
    # Muster's code counts by its version alone: site.yml brings a machine's copy up to date in seconds.
    recipe = value_digest(
        [definition.digest(), parent and parent.id, version("muster-cluster"), platform.machine()]
    )
    if not afresh and (image := _built_from(recipe)):
        return image
    require_root("building an image")
    require_tools(mmdebstrap="mmdebstrap", mksquashfs="squashfs-tools")
    with locked(store()):
        if not afresh and (image := _built_from(recipe)):  # by whoever held the lock
            return image
        say(f"Building the image {definition.name}")
        started = time.monotonic()
        work = store() / ".build"
        shutil.rmtree(work, ignore_errors=True)  # what a killed build left
        work.mkdir(mode=0o700)
        try:
            _run_role(definition, parent, work, say)
            image = _publish(definition, parent, recipe, work)
        finally:
            shutil.rmtree(work)
    took = format_duration(time.monotonic() - started)
    size = f"{len(image.packages)} packages, {format_size(image.size)}"
    say(f"Built {image.name} as {image.short_id} in {took}: {size}")
    return image


def _built_from(recipe: str) -> Image | None:
    return next((image for image in built_images() if image.recipe == recipe), None)


def _run_role(definition: Definition, parent: Image | None, work: Path, say: Callable[[str], None]) -> None:
    files = [
        {"src": str(path), "dest": place, "mode": "0755" if is_executable(path) else "0644"}
        for place, path in definition.files.items()
    ]
    variables = {
        "muster_image_name": definition.name,
        "muster_image_root": str(work / "root"),
        "muster_image_output": str(work / ROOT),
        "muster_image_parent": str(parent.root) if parent else "",
        "muster_image_release": definition.release,
        "muster_image_sources": definition.sources,
        "muster_image_packages": definition.packages,
        "muster_image_roles": definition.roles,
        "muster_image_files": files,
    }
    # The image is a host in a group for each name in its line, so roles know a head's image as a head.
    host = {"ansible_connection": "muster_chroot", "ansible_host": str(work / "root")}
    inventory = {ancestor.name: {"hosts": {"new.image": host}} for ancestor in definition.lineage()}
    run_playbook(
        "image.yml", inventory, variables, store() / f"{definition.name}.log", lambda step: say(f"  {step}")
    )


def _publish(definition: Definition, parent: Image | None, recipe: str, work: Path) -> Image:
    if found := "".join(f"\n  {secret}" for secret in image_contents.secrets(work / "root")):
        raise BadInput(
            f"every node gets the image {definition.name}, so deliver these after boot instead:{found}"
        )
    image = Image(
        id=file_digest(work / ROOT),
        name=definition.name,
        parent=parent.id if parent else None,
        recipe=recipe,
        release=definition.release,
        machine=platform.machine(),
        built_at=time.time(),
        size=(work / ROOT).stat().st_size,
        packages=image_contents.debian_packages(work / "root"),
        python_packages=image_contents.python_packages(work / "root"),
    )
    with publishing(image.root.parent) as draft:
        (work / ROOT).rename(draft / ROOT)
        (draft / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(image)))
        for path in draft.iterdir():
            path.chmod(0o444)
            with path.open("rb") as file:
                os.fsync(file)
    return image
