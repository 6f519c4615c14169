"""The `oodgate` command: one file for each subcommand.

A subcommand imports what is slow to load or optional only when it runs.
"""

__all__: list[str] = []  # the commands are the interface, and no Python name here is
