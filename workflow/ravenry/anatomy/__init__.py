"""Brain mask, bias, tissues, RAVENS maps, volumes and QC figures."""
