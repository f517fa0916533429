"""matplotlib plots, and the training movie."""
