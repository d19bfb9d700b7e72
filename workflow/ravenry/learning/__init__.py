"""Wavelet features, Q ranking, the SVM, KFDA, confounds, validation and saved models."""
