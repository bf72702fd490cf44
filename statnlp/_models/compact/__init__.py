"""The compact layout."""
