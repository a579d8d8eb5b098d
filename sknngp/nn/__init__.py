"""Torch modules, losses, and the skorch training set-up."""
