"""Moments, intervals and results. Everything here is small and runs on the host."""
