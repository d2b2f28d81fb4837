"""What all model families share: the learner and spec protocols, CV results and the search."""
