"""What a smoke job says of itself, in the keys of an ordinary job file."""

from controlplane.model.jobs import Job
from controlplane.model.nodes import Facts, Node, Profile
from controlplane.model.views import NodeView
from controlplane.roster.criteria import BUILT_IN_KEYS, parse_criterion

NEEDS = "SMOKE_NEEDS"  # Debian packages; an image whose manifest lacks one does without the job
SPEED = "SMOKE_SPEED"  # the unit of the line `speed NUMBER` that the job prints


def declared(job: Job, variable: str) -> str:
    return next((step.env[variable] for step in job.steps if variable in step.env), "")


def is_meant_for(job: Job, view: NodeView) -> bool:
    """By its name and labels. Not by facts: a GPU that the new image has lost must fail the job."""
    assert isinstance(view.facts, Facts)
    profile = Profile(view.facts, view.host, view.port, view.slots, 0, labels=view.labels)
    node = Node(view.name, profile, view.state, view.seen_at)
    criteria = [parse_criterion(text) for step in job.steps for text in step.require]
    return all(each.holds(node) for each in criteria if each.key == "name" or each.key not in BUILT_IN_KEYS)
