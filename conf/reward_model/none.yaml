# No bonus. For your own, set reward_model.type=my_module.MyRewardModel.
type: none
