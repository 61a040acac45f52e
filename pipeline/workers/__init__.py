"""The collector, the learner and the evaluator."""
