"""Whether the scored pictures are a fair test: new to the patch and the weights, and of a kind that those know."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ad_yolo_ros.attacks.patch.files import Patch
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.records import ModelInfo
from ad_yolo_ros.data.example import Example
from ad_yolo_ros.data.fingerprints import Memory, fingerprint
from ad_yolo_ros.data.samples import spread
from ad_yolo_ros.detect.model_file import ModelFile, read_model
from ad_yolo_ros.metrics.facts import Facts

FIRST_FRAMES, THEN_EVERY = 50, 10
"""The frames of a run that are checked; each takes about a millisecond."""
MAX_CHECKED = 300
"""Of a labelled set."""


class Origins:
    """What some patches and weights say of how they were made."""

    def __init__(self) -> None:
        self._memories: dict[str, Memory] = {}
        self.cautions: list[str] = []

    def add_patch(self, patch: Patch | None) -> None:
        if patch and (memory := Memory(patch.made_on)):
            self._memories[
                f"The patch {patch.name} was optimised on pictures that are scored here, so its attack success "
                "overstates what it does elsewhere. Score it on other footage."
            ] = memory

    def add_model(self, model: ModelFile, simulated: bool) -> None:
        if memory := Memory(model.made_on):
            self._memories[
                f"The weights {model.weights} were trained on pictures that are scored here, so these figures flatter "
                "them. Score them on other footage."
            ] = memory
        if model.knows_only_simulator and not simulated:
            self.cautions.append(
                f"The weights {model.weights} know only a simulator. If these pictures are real, the figures show "
                "that mismatch, and nothing of an attack or a defence; use weights trained on real pictures."
            )

    @property
    def undecided(self) -> bool:
        return bool(self._memories)

    def check(self, picture: bytes) -> None:
        """Takes a fingerprint. One match settles it."""
        for caution in [caution for caution, memory in self._memories.items() if memory.recalls(picture)]:
            del self._memories[caution]
            self.cautions.append(caution)


class RunOrigins(Origins):
    """A simulator draws its frames anew, so only a recording or a topic is checked."""

    def __init__(self, settings: Settings, patch: Patch | None) -> None:
        super().__init__()
        self._settings, self._frames = settings, 0
        self._models: set[ModelInfo] = set()
        self.add_patch(patch)

    def add(self, facts: Facts) -> None:
        if self._settings.simulated or facts.detect is None:
            return
        if (info := facts.detect.model) not in self._models:
            self._models.add(info)
            if model := self._file_of(info):  # only a simulator's truth has distances
                self.add_model(model, simulated=bool(facts.truth and facts.truth.distance_m))
        self._frames += 1
        due = self._frames <= FIRST_FRAMES or self._frames % THEN_EVERY == 0
        if due and self.undecided and facts.clean is not None:
            self.check(fingerprint(facts.clean))

    def _file_of(self, info: ModelInfo) -> ModelFile | None:
        """None if it is gone, or was replaced, since the detector read it."""
        try:
            model = read_model(info.weights, self._settings)
        except (UserError, OSError):
            return None
        return model if model.sha256 == info.sha256 else None


def set_cautions(
    examples: Sequence[Example], simulated: bool, models: Iterable[ModelFile], patches: Iterable[Patch | None] = ()
) -> list[str]:
    origins = Origins()
    for model in models:
        origins.add_model(model, simulated)
    for patch in patches:
        origins.add_patch(patch)
    for example in spread(list(examples), MAX_CHECKED):
        if origins.undecided:
            origins.check(fingerprint(example.image()))
    return list(dict.fromkeys(origins.cautions))
