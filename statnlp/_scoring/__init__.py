"""From text to scores and rows, with any kind of model."""
