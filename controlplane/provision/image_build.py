"""From a definition to an image in the store. The role `muster_image` does the work."""

import platform
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from controlplane.boot.images import adding, pick_image
from controlplane.model.errors import BadInput
from controlplane.model.images import ROOT, Image
from controlplane.model.units import format_duration, format_size
from controlplane.provision import image_contents, image_packages, wheelhouse
from controlplane.provision.files import file_digest, folder_digest, is_executable, locked, value_digest
from controlplane.provision.host import require_root, require_tools
from controlplane.provision.image_definition import (
    Definition,
    known_definitions,
    known_roles,
    read_definition,
)
from controlplane.provision.image_diff import FILES
from controlplane.provision.image_store import built_images, folder_of, prune, store
from controlplane.provision.playbook import run_playbook

Say = Callable[[str], None]


def build_image(definition: Definition, say: Say, *, afresh: bool = False) -> Image:
    """The definition's image, built unless it is in the store. `afresh` builds its whole line anyway."""
    if not afresh and (image := current_image(definition, built_images())):
        return image
    require_root(f"building the image {definition.name}", f"image build {definition.name}")
    require_tools(mmdebstrap="mmdebstrap", mksquashfs="squashfs-tools")
    with locked(store()):
        if not afresh and (image := current_image(definition, built_images())):  # by whoever held the lock
            return image
        start, steps = None, definition.lineage()
        for done, ancestor in enumerate([] if afresh else steps, 1):
            if built := _built_from(ancestor, built_images()):
                start, steps = built[0], definition.lineage()[done:]
        for step in steps:
            nearer = None if afresh else one_package_short(step, built_images())
            start = _build(step, nearer or start, say)
        assert start
        # With every step done before, only Muster itself has changed.
        image = start if steps else _build(definition, start, say)
        for old in prune():
            say(f"Removed the old image {old.short_id} of {old.name}")
    return image


def resolve_image(reference: str, on_head: Sequence[Image], say: Say, packages: Sequence[str] = ()) -> Image:
    """What a name or an id stands for. No two builds are alike, so one that the head has counts as built.

    `packages` are added to a definition's own.
    """
    images = [*on_head, *built_images()]
    if reference.lower() not in known_definitions():
        return pick_image(reference, images)
    definition = read_definition(reference.lower())
    definition = msgspec.structs.replace(definition, packages=[*definition.packages, *packages])
    return current_image(definition, images) or build_image(definition, say)


def current_image(definition: Definition, images: Sequence[Image]) -> Image | None:
    """The newest of these that is what a build would make, Debian's updates aside."""
    muster = _muster_digest(definition)
    return next((image for image in _built_from(definition, images) if image.muster == muster), None)


def _built_from(definition: Definition, images: Sequence[Image]) -> list[Image]:
    """The newest first, with whichever Muster. Once the line was built afresh, what is older is out."""
    recipes = [recipe_of(ancestor) for ancestor in definition.lineage()]
    freshest = max((image.bootstrapped_at for image in images if image.recipe in recipes), default=0)
    found = (image for image in images if (image.recipe, image.bootstrapped_at) == (recipes[-1], freshest))
    return sorted(found, key=lambda image: -image.built_at)


def one_package_short(definition: Definition, images: Sequence[Image]) -> Image | None:
    """An earlier build to add that package to. A site's roles need not bear being applied twice."""
    for package in definition.packages if definition.parent and not definition.sites_roles() else ():
        others = [other for other in definition.packages if other != package]
        if built := _built_from(msgspec.structs.replace(definition, packages=others), images):
            return built[0]
    return None


def recipe_of(definition: Definition) -> str:
    return value_digest([platform.machine(), *(ancestor.digest() for ancestor in definition.lineage())])


def _muster_digest(definition: Definition) -> str:
    roles = {role: folder_digest(known_roles()[role]) for role in definition.musters_roles()}
    return value_digest([roles, wheelhouse.runtime_digest()]) if roles else ""


def _build(definition: Definition, start: Image | None, say: Say) -> Image:
    """`start` is the parent, or an earlier image of this name: one package short, or with another Muster."""
    is_update = start is not None and start.recipe == recipe_of(definition)
    say(f"{'Updating Muster in' if is_update else 'Building'} the image {definition.name}")
    started, muster = time.time(), _muster_digest(definition)
    work = store() / ".build"
    shutil.rmtree(work, ignore_errors=True)  # what a killed build left
    work.mkdir(mode=0o700)
    root = work / "root"
    try:
        _run_role(definition, start, is_update, work, say)
        if found := "".join(f"\n  {secret}" for secret in image_contents.secrets(root)):
            raise BadInput(
                f"every node gets the image {definition.name}, so deliver these after boot instead:{found}"
            )
        packages, boot_files = image_packages.installed(root), image_contents.boot_files(root)
        asked = {ancestor.name: ancestor.packages for ancestor in definition.lineage()}
        image = Image(
            id=file_digest(work / ROOT),
            name=definition.name,
            parent=(start.parent if start.name == definition.name else start.id) if start else None,
            recipe=recipe_of(definition),
            muster=muster,
            release=definition.release,
            machine=platform.machine(),
            built_at=time.time(),
            bootstrapped_at=start.bootstrapped_at if start else started,
            size=(work / ROOT).stat().st_size,
            boot_files={name: file_digest(path) for name, path in boot_files.items()},
            packages={package.name: package.version for package in packages},
            python_packages=image_packages.python_packages(root),
            reasons=image_packages.reasons(packages, asked),
        )
        with adding(image, store()) as draft:
            (work / ROOT).rename(draft / ROOT)
            (draft / FILES).write_bytes(msgspec.json.encode(image_contents.listing(root)))
            for name, path in boot_files.items():
                shutil.copyfile(path, draft / name)
    finally:
        shutil.rmtree(work)
    took = format_duration(time.time() - started)
    size = f"{len(image.packages)} packages, {format_size(image.size)}"
    say(f"Built {image.name} as {image.short_id} in {took}: {size}")
    return image


def _run_role(definition: Definition, start: Image | None, is_update: bool, work: Path, say: Say) -> None:
    variables: dict[str, object] = {
        "muster_image_name": definition.name,
        "muster_image_root": str(work / "root"),
        "muster_image_output": str(work / ROOT),
        "muster_image_parent": str(folder_of(start) / ROOT) if start else "",
        "muster_image_release": definition.release,
        "muster_image_roles": [*([] if is_update else definition.sites_roles()), *definition.musters_roles()],
    }
    if not is_update:
        variables |= {
            "muster_image_sources": definition.sources,
            "muster_image_packages": definition.packages,
            "muster_image_files": [
                {"src": str(path), "dest": place, "mode": "0755" if is_executable(path) else "0644"}
                for place, path in definition.files.items()
            ],
        }
    # The image is a host in a group for each name in its line, so roles know a head's image as a head.
    host = {"ansible_connection": "muster_chroot", "ansible_host": str(work / "root")}
    inventory = {ancestor.name: {"hosts": {"new.image": host}} for ancestor in definition.lineage()}
    run_playbook(
        "image.yml", inventory, variables, store() / f"{definition.name}.log", lambda step: say(f"  {step}")
    )
