"""All that needs PyTorch. It comes with the `torch` extra, and serving never imports it."""

__all__: list[str] = []  # it is used through `export`, `train`, `train-unet` and `prompt`
