"""Affine and deformable registration to the template, and the transforms they give."""
