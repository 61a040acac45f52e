"""`conf/learner`: from a rollout to optimiser steps, by epochs or through a replay buffer."""
