# Write an agent as one ONNX file: paceline export run=DIR out=FILE.onnx
run: ???  # the run folder
checkpoint: best  # best, last or previous
out: ???  # FILE.onnx, from a batch of raw observations to greedy, env-ready actions
