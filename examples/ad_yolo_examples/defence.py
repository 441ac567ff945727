"""`defence:=mirror`: looks at the mirror image too, in which a patch is not the one that was optimised."""

from dataclasses import replace

from ad_yolo_ros import Box, Defence, Detect, Detection, Frame


class Mirror(Defence):
    stateful = False

    def __call__(self, detect: Detect, frame: Frame) -> list[Detection]:
        found, width = list(detect(frame.image)), frame.size[0]
        for each in detect(frame.image[:, ::-1].copy()):
            box = Box(width - each.box.x2, each.box.y1, width - each.box.x1, each.box.y2)
            if all(box.iou(other.box) < 0.5 for other in found):
                found.append(replace(each, box=box))
        return found
