"""Tables, BIDS, settings, file names and fingerprints."""
