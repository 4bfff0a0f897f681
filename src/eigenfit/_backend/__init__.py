"""Row blocks, threads, compiled loops and Dask: all heavy work passes through here."""
