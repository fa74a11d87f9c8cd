"""Training `d2-vl`. Its prior is frozen, so it reads each clip only once."""
