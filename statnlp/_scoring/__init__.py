"""From text to scores, rows and shards, with any kind of model."""
