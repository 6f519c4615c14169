"""A classifier from a CLIP-style model and the names of its classes. Needs the `prompts` extra."""
