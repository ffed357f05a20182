"""Pretrained networks that turn frames into embeddings and language scores."""
