"""The `auto` term: a search over semi-metrics and model kinds that ends in an ensemble."""
