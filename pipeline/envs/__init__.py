"""`conf/env` and `conf/env_manager`: making Gymnasium envs, and stepping many at once."""
