"""A slow, obvious version of the main figures, which shares no code with the product.

`jobs` makes up a job and plays it, `producers` writes what each profiler would have recorded of it,
and `figures` works the answers out from what happened, without reading the files.

`parallel` has PyTorch programs for each kind of parallelism, and `cluster` plays them and writes
their traces.
"""
