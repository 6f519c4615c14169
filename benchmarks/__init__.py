"""Detection benchmarks. Each is a script that takes the folder of its data."""
