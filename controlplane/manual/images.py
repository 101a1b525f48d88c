"""What an inventory's name for an image stands for: a definition here, and builds on the head."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from controlplane.manual.state import Smoke, State
from controlplane.model.images import Image
from controlplane.provision.image_build import recipe_of
from controlplane.provision.image_definition import Definition, known_definitions, read_definition
from controlplane.provision.image_diff import Change, package_changes


@dataclass(frozen=True)
class Wanted:
    reference: str  # as the inventory has it: a name, or an id
    definition: Definition | None = field(compare=False)
    build: Image | None = field(compare=False)  # none, if the head has none of today's definition

    def is_met_by(self, image: str | None) -> bool:
        return bool(self.build and self.build.id == image)


@dataclass(frozen=True)
class Build:
    image: Image
    smoke: Smoke | None
    earlier: Image | None
    changes: list[Change]  # from the earlier one


class Catalogue:
    def __init__(self, state: State | None) -> None:
        self._images = sorted(state.images, key=lambda image: (-image.built_at, image.id)) if state else []
        self._smoke = state.smoke if state else {}
        self._wanted: dict[tuple[str, tuple[str, ...]], Wanted] = {}

    def wanted(self, reference: str, packages: tuple[str, ...] = ()) -> Wanted:
        """The head's image also has the `packages` among its items."""
        if (reference, packages) not in self._wanted:
            name = reference.lower().removeprefix("sha256:")
            definition = read_definition(name) if name in known_definitions() else None
            if definition:
                recipe = recipe_of(replace(definition, packages=[*definition.packages, *packages]))
                builds = [image for image in self._images if image.recipe == recipe]
            else:
                builds = [image for image in self._images if image.name == name or image.id.startswith(name)]
            self._wanted[reference, packages] = Wanted(reference, definition, builds[0] if builds else None)
        return self._wanted[reference, packages]

    def builds(self) -> list[Build]:
        """Each is compared with the last one of its name before it that was not rejected."""
        found = []
        for place, image in enumerate(self._images):
            older = (old for old in self._images[place + 1 :] if old.name == image.name)
            earlier = next((old for old in older if not self.is_rejected(old.id)), None)
            changes = package_changes(earlier, image) if earlier else []
            found.append(Build(image, self._smoke.get(image.id), earlier, changes))
        return found

    def has(self, image: str) -> bool:
        return any(known.id == image for known in self._images)

    def is_rejected(self, image: str) -> bool:
        return image in self._smoke and not self._smoke[image].approved

    def title(self, image: str) -> str:
        names = [known.name for known in self._images if known.id == image]
        return " ".join([*names, image[:12]])
