"""The steps: their declarations, and a module for each that reads and writes its files."""
