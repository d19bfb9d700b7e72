"""The output folder: the names of its files, their records, and writing them safely."""
