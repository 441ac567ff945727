"""The logger stage: fills a run folder."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ad_yolo_ros.attack.patches import Patch
from ad_yolo_ros.attack.recorded import decal_attack
from ad_yolo_ros.core.records import ModelInfo
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.score import draw, verdict
from ad_yolo_ros.score.bag_writer import BagWriter
from ad_yolo_ros.score.clean_pass import CleanPass
from ad_yolo_ros.score.facts import Facts
from ad_yolo_ros.score.film import Film
from ad_yolo_ros.score.outcomes import Scorer
from ad_yolo_ros.score.rows import Row, RowWriter, read_rows
from ad_yolo_ros.score.summary import FORMAT, Summary, figures, patch_facts, versions, write_summary


class RunLog:
    """With `report` false it writes only `frames.csv` and `summary.json`, as for a campaign's rounds."""

    def __init__(
        self, folder: Path, settings: Settings, patch: Patch | None, clean_pass: CleanPass, report: bool = True
    ) -> None:
        self._folder, self._settings, self._patch, self._clean_pass = folder, settings, patch, clean_pass
        self._scorer = Scorer(settings)
        self._rows = RowWriter(folder / "frames.csv")
        self._film = Film() if report else None
        self._bag = BagWriter(folder / "bag", settings.namespace) if settings.record else None
        self._models: dict[ModelInfo, None] = {}
        self._locator: ModelInfo | None = None
        self._has_truth = False
        self.watcher: Callable[[Facts, Row], None] | None = None

    def add(self, facts: Facts, hurry: bool = False) -> None:
        if self._settings.placement == "decal" and facts.attack and facts.attack.on:
            facts = replace(facts, attack=decal_attack(facts.attack, facts.clean, facts.shown))
        row = self._scorer(facts, self._clean_pass(facts, hurry))
        self._rows.write(row)
        if self.watcher:
            self.watcher(facts, row)
        self._has_truth |= facts.truth is not None
        if facts.attack:
            self._locator = facts.attack.model
        if facts.detect:
            self._models[facts.detect.model] = None
            if self._film and facts.shown is not None and self._film.wants_next():
                self._film.add(row.time_s, draw.still(facts.shown, facts.detect.detections, row, self._settings.target))
        if self._bag:
            self._bag.add(facts)

    def close(self, driver: str, ended: str = verdict.FINISHED, **more: Any) -> Summary:
        self._rows.close()
        if self._bag:
            self._bag.close()
        settings = self._settings
        summary = {
            "format": FORMAT,
            **figures(read_rows(self._folder), settings.distance_m),
            **more,
            "driver": driver,
            "ended": ended,
            "has_truth": self._has_truth,
            "source_kind": settings.source_kind,
            "weights": settings.weights,
            "weights_sha256": next((model.sha256 for model in self._models), None),
            "models": [asdict(model) for model in self._models],
            "locator": self._locator and asdict(self._locator),
            **patch_facts(self._patch),
            "settings": settings.model_dump(),
            "versions": versions(),
        }
        summary |= {"verdict": verdict.headline(summary), "cautions": verdict.cautions(summary)}
        write_summary(self._folder, summary)
        if self._film:
            with ThreadPoolExecutor(1) as aside:
                animation = aside.submit(self._film.save, self._folder)
                from ad_yolo_ros.score.report import write_run_report  # Matplotlib is slow to import

                write_run_report(self._folder, animation.result)
        return summary
