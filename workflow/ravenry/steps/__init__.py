"""The steps of the pipeline: their declarations, and a module for each that reads and writes files."""
