"""`export`: an agent as one ONNX file."""
