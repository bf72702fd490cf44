"""Language models over clusters of documents."""
