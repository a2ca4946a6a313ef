"""The wheel as an archive: its members, its metadata, and the parallel writer."""
