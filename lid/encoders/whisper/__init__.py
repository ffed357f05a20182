"""Whisper's encoder and language detector, on ONNX Runtime."""
