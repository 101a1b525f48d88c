"""The controller's own folder of built images."""

import os
import time
from collections import Counter
from pathlib import Path

from controlplane.boot.images import discard, pick_image, stored_images
from controlplane.model.images import ROOT, Image

KEPT_OF_EACH_NAME = 3
KEPT_FOR = 7 * 86400.0


def store() -> Path:
    return Path(os.environ.get("MUSTER_IMAGES") or "/var/cache/muster/images").absolute()


def folder_of(image: Image) -> Path:
    return store() / image.id


def built_images() -> list[Image]:
    return stored_images(store())


def find_image(reference: str) -> Image:
    return pick_image(reference, built_images())


def prune() -> list[Image]:
    """What a cluster runs or may go back to is on its head. What the lab runs has a second link."""
    newer: Counter[str] = Counter()
    pruned = []
    for image in built_images():
        is_old = newer[image.name] >= KEPT_OF_EACH_NAME and image.built_at < time.time() - KEPT_FOR
        if is_old and (folder_of(image) / ROOT).stat().st_nlink == 1:
            discard(image, store())
            pruned.append(image)
        newer[image.name] += 1
    return pruned
