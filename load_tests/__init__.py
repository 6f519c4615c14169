"""Load for a deployment, and the benchmarks of speed and memory."""
