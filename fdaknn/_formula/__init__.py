"""R's formula language: parsing a formula, and evaluating it on training data and new data."""
