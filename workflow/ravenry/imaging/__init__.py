"""Reading, conforming, resampling and filtering images; the template."""
