"""From labelled images to a classifier that is ready to be calibrated. Start at `run.py`."""
