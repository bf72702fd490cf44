"""CSV, TSV, JSON and Parquet, as rows."""
