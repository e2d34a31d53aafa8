"""Trainshed: train, fine-tune and evaluate models on your own machines."""
