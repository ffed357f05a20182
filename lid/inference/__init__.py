"""From a model and recordings to scores and answers."""
