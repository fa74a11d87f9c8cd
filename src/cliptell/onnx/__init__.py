"""The CPU runtime: ONNX graphs written from safetensors on first use, with no torch."""
