"""Side evidence: what a node holds about its ranks, apart from the training log."""
