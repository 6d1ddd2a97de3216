"""Rows that no one array holds: files, generators, and the shards of several processes."""
