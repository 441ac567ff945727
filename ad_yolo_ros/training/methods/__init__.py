"""One file for each `train --method`."""
