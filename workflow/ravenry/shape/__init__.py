"""Shapes of structures: topology, spherical mapping, SPHARM, alignment and deformation."""
