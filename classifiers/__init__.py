"""All that needs PyTorch. It comes with the `torch` extra, and serving never imports it."""
