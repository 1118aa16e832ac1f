"""Tiny jobs in real libraries. Each has a cause planted, and downloads nothing.

Run one as `python -m workloads.stacks.NAME`. It takes a GPU if there is one.
"""
