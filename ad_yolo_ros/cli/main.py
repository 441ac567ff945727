"""Declares the commands and their flags. Faults end here, as one line and a non-zero exit."""

from __future__ import annotations

import signal
import sys
from collections.abc import Sequence
from typing import Any

from ad_yolo_ros import __version__
from ad_yolo_ros.cli import commands
from ad_yolo_ros.cli.arguments import Parser, add_gate, add_settings, as_flags, count, input_size, share, span, whole
from ad_yolo_ros.config import grid
from ad_yolo_ros.config.scene import AIRSIM_PORT
from ad_yolo_ros.config.settings import Settings, parse
from ad_yolo_ros.core.errors import UserError, reason
from ad_yolo_ros.evaluation import gates

ALL = list(Settings.model_fields)
PLACING = ["target", "patch_ratio", "placement", "patch_offset", "patch_angle_deg"]
READING = ["class_names", "layout", "input_size"]
DEFENCE = ["defence", "defence_weights", "guard_ratio", *READING]
RUNNING = ["runtime", "precision", "threshold", "threads", "out"]
ATTACK = [
    "attack",
    "budget",
    "attack_steps",
    "attack_objective",
    "block_ratio",
    "blur_px",
    "salt_share",
    "noise_sigma",
    "seed",
]
RANGE = ["distance_m", "fov_deg", "target_length_m", "target_width_m", "target_height_m"]
MODELS = "yolo (ours), an Ultralytics name such as yolov8x or rtdetr-l, ssd, ssdlite, faster-rcnn or faster-rcnn-mobile"
SEVERAL: dict[str, Any] = {"action": "extend", "nargs": "+"}


def build_parser() -> Parser:
    parser = Parser(
        prog="ad-yolo", description="Show, measure and defeat adversarial patches in a camera-based follower."
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, settings: Sequence[str], several: Sequence[str] = ()) -> Parser:
        action = getattr(commands, name)
        sub = subparsers.add_parser(
            name, help=action.__doc__, description=action.__doc__, allow_abbrev=False, usage="%(prog)s [options]"
        )
        sub.set_defaults(action=action, parser=sub)
        add_settings(sub, settings, several)
        return sub

    demo = command("demo", ["out", "scenario", "runtime"])
    demo.add_argument("--seed", help="Chooses the world. [1]")
    demo.add_argument("--thermal", action="store_true", help="The thermal models under PGD, in lockstep. Needs torch.")
    command("run", ALL)

    replay = command("replay", [name for name in ALL if name != "source"])
    replay.usage = "%(prog)s INPUT [options]"
    replay.add_argument(
        "source", metavar="INPUT", help="A bag, a video, an image folder, an RTSP URL or a video device."
    )
    replay.add_argument("--no-controls", action="store_true", help="Do not also score grey and noise squares.")
    add_gate(replay, gates.REPLAY)

    command("report", []).add_argument("folder", metavar="RUN", help="The folder of a run, also of a killed one.")
    command("compare", ["out"]).add_argument("folders", metavar="RUN", nargs="+", help="The folders of the runs.")
    for name, usage in (("report", "RUN"), ("compare", "RUN RUN… [--out DIR]")):
        subparsers.choices[name].usage = f"%(prog)s {usage}"

    campaign = command("campaign", ALL, several=grid.CAMPAIGN)
    campaign.add_argument("--rounds", type=count, default=30, help="Rounds of each combination. [30]")
    campaign.add_argument("--workers", type=count, help="Rounds at a time on this machine. [one for each core]")
    campaign.add_argument("--scheduler", default="", help="Run the rounds on this Dask cluster: tcp://HOST:PORT.")
    add_gate(campaign, gates.CAMPAIGN)

    evaluate = command(
        "evaluate",
        ["weights", "patch", *PLACING, *ATTACK, *DEFENCE, *RUNNING, "camera"],
        several=grid.EVALUATION,
    )
    evaluate.add_argument("--no-controls", action="store_true", help="Do not also score plain squares and noise.")
    add_gate(evaluate, gates.EVALUATION)
    certify = command(
        "certify",
        [
            "weights",
            "target",
            *DEFENCE,
            *RUNNING,
            "patch",
            "attack",
            "attack_steps",
            "attack_objective",
            "seed",
            *PLACING[2:],
        ],
    )
    certify.add_argument("--patch-ratio", dest="ratios", type=share, **SEVERAL, help="Patch sizes. [0.1 to 0.5]")
    certify.add_argument("--lines", type=count, default=30, help="Cuts along each axis; each takes two passes. [30]")
    certify.add_argument("--blanked-threshold", type=share, default=0.6, help="For boxes in cut pictures. [0.6]")
    for each in (evaluate, certify):
        each.add_argument(
            "--min-px",
            type=whole,
            default=0,
            help="Count objects from this size: the root of the area in the input. [0]",
        )
        each.add_argument("--data", required=True, help="A labelled set; docs/your-data.md lists the layouts.")
        each.add_argument("--split", help="train, val or test. [test, else val]")
        each.add_argument("--images", type=count, help="Use at most this many, evenly spaced. [all]")

    record = command("record", ALL, several=["scenario"])
    record.add_argument("--rounds", type=count, default=30, help="Rounds, each with a seed of its own. [30]")
    record.add_argument("--views", type=count, default=16, help="Images from each round. [16]")
    record.add_argument(
        "--left-behind", action="store_true", help="The views of a follower that never moves: for making patches."
    )

    label = command("label", ["class_names", "layout", "runtime", "threads", "frames", "topic"])
    label.usage = "%(prog)s INPUT --weights W --out DIR [options]"
    label.add_argument("source", metavar="INPUT", help="A video, bag or image folder, or a labelled set to fill in.")
    label.add_argument("--weights", required=True, help="Any weights, or hf:ORG/NAME to download from Hugging Face.")
    label.add_argument("--out", required=True, help="The new set. The same command takes up an interrupted one.")
    label.add_argument("--classes", default="car,truck,bus,person", help="Those to label. [car,truck,bus,person]")
    label.add_argument("--coarse", default="vehicle", help="A class of the input to split into those. [vehicle]")
    label.add_argument("--threshold", dest="sure", type=share, help="A label's lowest score. [0.4; 0.85 for hf:]")
    label.add_argument(
        "--input-size", dest="size", type=input_size, help="WIDTHxHEIGHT, for hf:. Less is faster. [its own]"
    )
    label.add_argument("--split", type=str.lower, choices=["train", "val", "test"], **SEVERAL, help="Only these. [all]")
    label.add_argument("--every", type=count, default=1, help="Take one picture in this many. [1]")

    patch = command(
        "patch", [*PLACING, *DEFENCE, "target_box", "seed", "scenario", "locator_weights", "frames", "topic", *RANGE]
    )
    patch.add_argument("--weights", required=True, **SEVERAL, help="The detectors to fool: any weights but an engine.")
    patch.add_argument("--data", required=True, help="A labelled set, or a video, bag or image folder.")
    patch.add_argument("--out", required=True, help="The PNG file to write. Its loss curve goes beside it.")
    patch.add_argument(
        "--objective",
        default="hide",
        type=str.lower,
        help="hide, misclassify, shrink, grow, evade (hide, and raise no patch alert) or miss (by any way). [hide]",
    )
    patch.add_argument("--steps", type=count, default=1000, help="Of each restart. [1000]")
    patch.add_argument("--until-flat", action="store_true", help="Go on, up to 4 times as long, while the loss falls.")
    patch.add_argument("--digital", action="store_true", help="For the overlay alone: stronger, and not to print.")
    patch.add_argument("--batch", type=count, default=8, help="Images in each step. [8]")
    patch.add_argument(
        "--target-px",
        type=span,
        help="MIN:MAX, the target sizes to work at, as the root of the area. [the data's, and the follower's]",
    )
    patch.add_argument("--sizes", type=count, default=0, help="Patches in the set, by size. [one for each doubling]")
    patch.add_argument("--shapes", type=count, default=0, help="And for each size, by aspect. [2 if the data's vary]")
    patch.add_argument("--rate", type=float, default=0.12, help="Adam's first step; try 0.03 if hardened. [0.12]")
    patch.add_argument("--start", **SEVERAL, help="What each restart begins as: noise, grey or a patch. [noise]")
    patch.add_argument(
        "--restarts", type=count, help="The best is kept; of a set, each patch's best. [one for each --start]"
    )
    patch.add_argument("--size", type=count, default=64, help="The patch's side in pixels. [64]")
    patch.add_argument("--block", choices=["cold", "hot"], help="For thermal: the best shape of one grey (AIP).")
    patch.add_argument("--print-cm", type=float, help="Also write a PDF in which the patch is this wide.")

    train = command("train", ["target", "seed", "budget", "class_names", "layout"])
    train.add_argument(
        "--method",
        required=True,
        help="standard. Against patches: patch-pool, the papers' ad-yolo and ad-yolo-plus; patchzero or "
        "double-mask, for those defences. Against pixel attacks: cls, loc, mtd or cwat. Or a plug-in.",
    )
    train.add_argument("--data", required=True, **SEVERAL, help="Labelled sets, or footage for --weights to label.")
    train.add_argument("--model", default="", help=f"From scratch: {MODELS}; or a plug-in. [yolo]")
    train.add_argument("--backbone", default="", help="A timm network to download and build a YOLO on.")
    train.add_argument("--rate", type=share, default=0.0, help="The highest learning rate. [the method's]")
    train.add_argument("--round-steps", type=count, default=0, help="Steps between attacks of a patch pool. [50]")
    train.add_argument("--patch", **SEVERAL, help="Patches to train on. Without any, the method optimises its own.")
    train.add_argument("--target-px", type=span, help="MIN:MAX, the target sizes that its patches are optimised at.")
    train.add_argument(
        "--kgat", nargs="?", const="on", default="", choices=["on", "shuffled"], help="Weigh images by thermal order."
    )
    table = command("table", ["budget"])
    table.add_argument("--data", required=True, help="A labelled set. Splits that it lacks are made, and saved.")
    table.add_argument("--model", type=str.lower, **SEVERAL, help=f"{MODELS}. [yolo]")
    table.add_argument("--method", type=str.lower, **SEVERAL, help="As for train, with +kgat or +shuffled. [six]")
    table.add_argument("--attack", dest="attacks", type=str.lower, **SEVERAL, help="As for evaluate. [the paper's]")
    table.add_argument("--seed", dest="seeds", **SEVERAL, help="Each method is trained once for each. [0]")
    table.add_argument("--images", type=count, help="Score at most this many, evenly spaced. [all]")
    for each, images in ((train, 0), (table, 64)):
        each.add_argument("--out", required=True, help="The folder. The same command takes up an interrupted one.")
        each.add_argument("--weights", default="", help="Start from these weights: any but an engine.")
        each.add_argument("--steps", type=count, default=0, help="Steps of each stage. [4000]")
        each.add_argument("--attack-steps", type=count, default=0, help="Of each new patch [100], or of PGD. [2]")
        each.add_argument(
            "--input-size", dest="size", type=input_size, help="WIDTHxHEIGHT. [that of --weights, or 384x288]"
        )
        each.add_argument(
            "--crop", type=count, help="A crop's longest side. Less is faster, and bad for big objects. [HEIGHT]"
        )
        each.add_argument("--batch", type=count, default=16, help="Crops in each step of each process. [16]")
        each.add_argument("--preset", default="", choices=["paper"], help="The KGAT paper's recipe, for a large GPU.")
        each.add_argument(
            "--select-on", type=whole, default=images, help=f"Val images to pick a checkpoint on, or 0. [{images}]"
        )

    calibrate = command("calibrate", ["weights", "threshold", "out"])
    calibrate.add_argument(
        "--data",
        required=True,
        **SEVERAL,
        help="Footage with no patch that it has not trained on, or sets' val splits.",
    )
    calibrate.add_argument("--alert-rate", type=share, default=0.005, help="The share of clean pictures. [0.005]")

    knowledge = command("knowledge", [])
    knowledge.add_argument("--data", required=True, help="A labelled thermal set. Its train split is read.")
    knowledge.add_argument("--out", required=True, help="The picture to write: .png, .svg or .pdf.")

    export = command("export", ["weights", "runtime", "precision", *READING])
    export.add_argument("--int8", action="store_true", help="Quantise. Refused if that costs over a point of mAP50.")
    export.add_argument("--data", help="A labelled set, images, a video or a bag: to calibrate and to check on.")
    export.add_argument("--out", help="A .onnx or .engine file, or a folder. [the cache; for --int8, NAME-int8.onnx]")

    bench = command("bench", ["out", "runtime"])
    bench.add_argument("--weights", help="For the nodes; the peer needs a .pt file. [yolo-sim, widened to YOLOv8n]")
    bench.add_argument("--data", help="Images, a video or a bag that shows the model's classes. [the simulator]")
    bench.add_argument("--input-size", dest="size", type=input_size, default=(256, 320), help="WIDTHxHEIGHT. [320x256]")
    bench.add_argument("--frames", dest="count", type=count, default=500, help="In each measurement. [500]")
    bench.add_argument("--threads", help="Keep ours and the peer to this many cores. [all]")
    bench.add_argument(
        "--only",
        action="extend",
        nargs="+",
        choices=["nodes", "loop", "defended_loop", "swaps", "replay", "defences"],
        help="The parts. [all]",
    )

    command("doctor", ["source", "runtime", "scenario", "route", "vehicle_name", "camera_name", "target_object"])

    sim = command("sim", ["scenario", "seed"])
    sim.add_argument("--port", type=int, default=AIRSIM_PORT, help=f"On 127.0.0.1; 0 takes a free one. [{AIRSIM_PORT}]")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        arguments, unknown = build_parser().parse_known_args(as_flags(sys.argv[1:] if argv is None else argv))
        for word in unknown:
            if word.startswith("--"):
                parse({word[2:].partition("=")[0].replace("-", "_"): None})
            arguments.parser.error(f"unknown argument '{word}'")
        arguments.action(arguments)
    except (UserError, OSError) as error:
        print(f"ad-yolo: {reason(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("ad-yolo: interrupted", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
