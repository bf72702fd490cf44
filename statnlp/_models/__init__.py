"""Each kind of model, beside its file format."""
