"""Ways to drive the same stations: in one process, one process each, or across hosts."""
