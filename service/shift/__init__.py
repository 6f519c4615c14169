"""The shift alarm: `cusum.py` is its arithmetic, and `watch.py` folds that over the log."""
