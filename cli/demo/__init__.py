"""The demo: a small classifier of brain MRI planes, calibrated and served."""
