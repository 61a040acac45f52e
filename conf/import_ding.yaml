# Turn a DI-engine PPO, A2C or PG config into an experiment file:
#   paceline import_ding file=ant_onppo_config.py out=configs/experiment/my_ant.yaml
#   paceline onpolicy --config-dir configs experiment=my_ant
file: ???  # the Python file with main_config and create_config; it is read, never run
out: ???  # DIR/experiment/NAME.yaml
