"""Tiny images, and a machine whose root and disk are folders, for the real muster-disk to work on."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

FILES = Path(__file__).parents[2] / "roles/muster_bootable/files"


def make_image(parent: Path, name: str, bootable: bool = True) -> Path:
    """A folder named by its id, as in an image store."""
    tree = parent / f"{name}.tree"
    for folder in ("boot", "etc", "home", "srv/data", f"var/log/{name}"):
        (tree / folder).mkdir(parents=True)
    (tree / "srv/data/seed").write_text(name)
    (tree / "etc/machine-id").touch()
    (tree / "link").symlink_to("/etc")
    for file in ("vmlinuz", "initrd.img") if bootable else ():
        (tree / "boot" / f"{file}-1").write_text(f"{file} of {name}")
        (tree / file).symlink_to(f"boot/{file}-1")
    packed = parent / f"{name}.squashfs"
    subprocess.run(["mksquashfs", tree, packed, "-quiet", "-no-progress", "-processors", "1"], check=True)
    folder = parent / hashlib.sha256(packed.read_bytes()).hexdigest()
    folder.mkdir()
    packed.rename(folder / "root.squashfs")
    return folder


class Node:
    def __init__(self, root: Path, image: Path):
        self.root, self.disk = root, root / "run/muster-disk"
        for folder in (self.disk, root / "etc/muster", root / "bin"):
            folder.mkdir(parents=True)
        # The one thing that must not be real: it would reboot the machine that runs the tests.
        (root / "bin/systemd-run").write_text(f'#!/bin/sh\necho "$@" >>{root}/reboots\n')
        (root / "bin/systemd-run").chmod(0o755)
        self.env = {"MUSTER_ROOT": str(root), "PATH": f"{root}/bin:{FILES}:{os.environ['PATH']}"}
        self.run("format", self.disk, image.name, image)
        self.boot()

    def run(self, *words, status=0):
        command = [FILES / "muster-disk", *map(str, words)]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout.strip()

    def __call__(self, *words):
        return json.loads(self.run(*words))

    def fetch_words(self, image):
        packed = image / "root.squashfs"
        return "fetch", image.name, packed.stat().st_size, packed.as_uri()

    def boot(self):
        for trace in ("reboots", "run/muster-rebooting"):
            (self.root / trace).unlink(missing_ok=True)
        chosen = self.run("choose", self.disk)
        (self.root / "etc/muster/image").write_text(f"{chosen}\n")
        return chosen

    def start_trial(self, image, seconds=600):
        self(*self.fetch_words(image))
        self("try", image.name, seconds)
        assert self.is_rebooting
        assert self.boot() == image.name

    @property
    def is_rebooting(self):
        return (self.root / "reboots").exists()
