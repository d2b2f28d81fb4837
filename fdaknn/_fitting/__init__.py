"""From a formula, its data and a model specification to a fitted learner."""
