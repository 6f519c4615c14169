"""A small 3D U-Net, and the networks that the detectors of Vasiliuk et al. run beside it."""
