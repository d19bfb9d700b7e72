"""From RAVENS maps to features, and a cohort's features in memory or on disk."""
