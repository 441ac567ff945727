"""The logger stage: fills a run folder."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ad_yolo_ros.attacks.patch.files import Patch
from ad_yolo_ros.attacks.recorded import decal_attack
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core import run_files
from ad_yolo_ros.core.records import ModelInfo
from ad_yolo_ros.core.run_files import NOTES
from ad_yolo_ros.core.sources import without_password
from ad_yolo_ros.defences.base import defence_sha256
from ad_yolo_ros.metrics.clean_pass import CleanPass
from ad_yolo_ros.metrics.facts import Facts
from ad_yolo_ros.metrics.outcomes import Scorer, outcome_of
from ad_yolo_ros.metrics.rows import Row, RowWriter
from ad_yolo_ros.metrics.summary import FORMAT, Summary, patch_facts, versions, write_summary
from ad_yolo_ros.report import draw, verdict
from ad_yolo_ros.report.bag_writer import BagWriter
from ad_yolo_ros.report.film import Film
from ad_yolo_ros.report.provenance import RunOrigins
from ad_yolo_ros.report.run_summary import summarise, write_notes


class RunLog:
    """With `report` false it writes only `frames.csv` and `summary.json`, as for a campaign's rounds."""

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        patch: Patch | None,
        clean_pass: CleanPass,
        driver: str,
        report: bool = True,
    ) -> None:
        self._folder, self._settings, self._patch, self._clean_pass = folder, settings, patch, clean_pass
        self._threat_named = patch is not None or settings.attack != "none" or settings.holds_patch
        self._scorer = Scorer(settings, self._threat_named)
        self._rows = RowWriter(folder / run_files.ROWS)
        self._film = Film() if report else None
        self._bag = BagWriter(folder / run_files.BAG, settings.namespace) if settings.record else None
        self._models: dict[ModelInfo, None] = {}
        self._locator: ModelInfo | None = None
        self._has_truth = False
        self.watcher: Callable[[Facts, Row], None] | None = None
        self._origins, self._segmenter = RunOrigins(settings, patch), defence_sha256(settings)
        self._driver, self._versions = driver, versions()
        write_notes(folder, self._notes())

    def add(self, facts: Facts, hurry: bool = False) -> None:
        if self._settings.placement == "decal" and facts.attack and facts.attack.on:
            facts = replace(facts, attack=decal_attack(facts.attack, facts.clean, facts.shown))
        row = self._scorer(facts, self._clean_pass(facts, hurry))
        row.lost_to_defence = self._lost_to_defence(row, facts, hurry)
        row.certified = self._clean_pass.certified(facts, hurry)
        self._rows.write(row)
        if self.watcher:
            self.watcher(facts, row)
        known = self._noted()
        self._origins.add(facts)
        self._has_truth |= facts.truth is not None
        if facts.attack:
            self._locator = facts.attack.model
        if facts.detect:
            self._models[facts.detect.model] = None
            if self._film and facts.shown is not None and self._film.wants_next():
                self._film.add(row.time_s, draw.still(facts.shown, facts.detect.detections, row, self._settings.target))
        if known != self._noted():
            write_notes(self._folder, self._notes())
        if self._bag:
            self._bag.add(facts)

    def close(self, ended: str = verdict.FINISHED, **more: Any) -> Summary:
        self._rows.close()
        if self._bag:
            self._bag.close()
        summary = summarise(self._folder, self._notes() | more | {"ended": ended})
        write_summary(self._folder, summary)
        (self._folder / NOTES).unlink()
        if self._film:
            with ThreadPoolExecutor(1) as aside:
                animation = aside.submit(self._film.save, self._folder)
                from ad_yolo_ros.report.html import write_run_report  # Matplotlib is slow to import

                write_run_report(self._folder, animation.result)
        return summary

    def _lost_to_defence(self, row: Row, facts: Facts, hurry: bool) -> bool | None:
        """The undefended weights run only where the clean pass missed, so a harmless defence costs no time."""
        if self._settings.defence == "none" or not row.in_view or row.clean_outcome is None:
            return None
        if row.clean_outcome == "detected":
            return False
        target = facts.truth.box if facts.truth else facts.attack.located if facts.attack else None
        found = self._clean_pass.undefended(facts, hurry)
        if found is None or target is None:
            return None
        return outcome_of(found, target, self._settings.target)[0] == "detected"

    def _noted(self) -> object:
        """Changes whenever the notes do."""
        return self._has_truth, self._locator, len(self._models), len(self._origins.cautions)

    def _notes(self) -> Summary:
        return {
            "format": FORMAT,
            "driver": self._driver,
            "ended": "it was killed, or its disk was full",
            "has_truth": self._has_truth,
            "threat_named": self._threat_named,
            "source_kind": self._settings.source_kind,
            "weights": self._settings.weights,
            "weights_sha256": next((model.sha256 for model in self._models), None),
            "models": [asdict(model) for model in self._models],
            "locator": self._locator and asdict(self._locator),
            **patch_facts(self._patch),
            "defence_sha256": self._segmenter,
            "origin_cautions": self._origins.cautions,
            "settings": self._settings.model_dump() | {"source": without_password(self._settings.source)},
            "versions": self._versions,
        }
