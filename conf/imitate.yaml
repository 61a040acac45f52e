# Clone the actions in a Minari dataset: paceline imitate data=ID out=DIR env=hopper [KEY=VALUE ...]
# Any other key is one of training's, and names the env, the network, and the algorithm to fine-tune with.
data: null  # the id of a dataset in Minari's local store, such as hopper/mine-v0
out: null  # the new run folder
resume: null  # in place of all other keys: a run folder whose cloning was cut short

held_out_share: 0.1  # of the episodes; their loss picks the weights and ends the run
patience: 5  # epochs in a row without a gain on those; each of them halves the learning rate
max_epoch: 200  # an epoch is one pass, or as many as make 200 minibatches
batch_size: 256
learning_rate: 1e-3
