"""Exact, permutation and voxel-wise tests."""
