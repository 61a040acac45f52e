# Write an agent as one ONNX file: paceline export run=DIR out=FILE.onnx
run: ???  # the run folder
checkpoint: best  # best, last or previous
agent: auto  # the one that the run scored, greedy or sampling; or greedy in any case
out: ???  # FILE.onnx, from a batch of raw observations to env-ready actions
