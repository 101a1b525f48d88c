"""The docs agree with the product."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from controlplane.cli import COMMANDS
from controlplane.model.settings import HeadSettings, NannySettings

PROJECT = Path(__file__).parents[1]
PAGES = [*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")]
TEXT = "".join(page.read_text() for page in PAGES)


def test_every_setting_and_command_is_described():
    settings = {*HeadSettings.__struct_fields__, *NannySettings.__struct_fields__}
    assert {name for name in settings if f"`{name}`" not in TEXT} == set()
    assert {name for name in COMMANDS if not re.search(rf"(muster |`){name}\b", TEXT)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_python_example_prints_what_its_page_says(cluster):
    program, printed = re.findall(r"```\w*\n(.*?)```", (PROJECT / "docs/python.md").read_text(), re.DOTALL)
    assert (
        subprocess.check_output([sys.executable, "-c", program], env=cluster.env, cwd=cluster.cwd, text=True)
        == printed
    )
