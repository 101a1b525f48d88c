import platform
import subprocess
import sys
import venv
import zipfile

import pytest

from controlplane.model.errors import BadInput
from controlplane.provision.files import file_digest
from controlplane.provision.wheelhouse import NODE_LIBRARIES, Target, project_of, requirements, wheels

HERE = Target(f"{sys.version_info.major}.{sys.version_info.minor}", platform.machine())


def test_a_node_gets_what_its_libraries_need_and_no_ansible():
    needed = requirements(Target("3.13", "x86_64"), NODE_LIBRARIES)
    assert {"yarl", "cffi", "markupsafe"} <= needed.keys()
    assert not {"ansible-core", "fabric", "pytest"} & needed.keys()


@pytest.mark.slow
def test_the_wheels_alone_run_muster_and_send_admins_to_the_controller(tmp_path):
    venv.create(tmp_path)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "bin/python", "install", "--quiet"]
    subprocess.run([*pip, "--no-index", "--no-deps", "--no-compile", *wheels(HERE, head=True)], check=True)
    # The help imports every command's module.
    shown = subprocess.check_output([tmp_path / "bin/muster", "--help"], text=True, cwd=tmp_path)
    assert "nanny" in shown
    for command in ("image build base", "rollout", "docs -i . --out manual", "inventory check -i ."):
        done = subprocess.run(
            f"bin/muster {command}", shell=True, text=True, cwd=tmp_path, capture_output=True
        )
        assert (done.returncode, "run this where you run site.yml" in done.stderr) == (2, True), done.stderr


def test_musters_own_wheel_is_the_same_whenever_it_is_packed(tmp_path, monkeypatch):
    first = wheels(HERE)[0]
    digest = file_digest(first)
    # Another cache, in which only the libraries are ready.
    cache = tmp_path / "muster" / first.parents[1].name
    cache.mkdir(parents=True)
    libraries = wheels(HERE)[1].parent
    (cache / libraries.name).symlink_to(libraries)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    again = wheels(HERE)[0]
    assert again != first
    assert file_digest(again) == digest
    assert project_of(again) == "muster-cluster"
    assert not [
        name for name in zipfile.ZipFile(again).namelist() if "bundle/" in name or name.endswith(".pth")
    ]


def test_a_missing_project_folder_is_named():
    with pytest.raises(BadInput, match=r"there is no folder .*/no-such-policy"):
        wheels(HERE, extra=["./no-such-policy"])
