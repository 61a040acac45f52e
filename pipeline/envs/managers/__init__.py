"""`conf/env_manager`: N envs behind one `step`."""
