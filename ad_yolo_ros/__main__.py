"""`python -m ad_yolo_ros` is the ad-yolo command."""

import sys

from ad_yolo_ros.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
