# Score, watch or record a saved agent: paceline evaluate run=DIR [KEY=VALUE ...]
run: null  # the run folder; agent=random can do with env.id alone
checkpoint: best  # best, last, previous, or a kept one such as step_100000
agent: auto  # greedy, sampled (as in training) or random; auto is the one that the run scored
n_episode: null  # null is 20; or 1, for a greedy agent whose run has evaluator.n_episode=1
seed: 0  # picks the episodes, which are never those that chose the best checkpoint
out: null  # FILE.json, for the score and every episode's return
dataset: null  # an id such as hopper/mine-v0: also keep the episodes as a Minari dataset

video: null  # FILE.mp4 or FILE.gif; needs no display
video_seconds: null  # cut the video at this length; null records whole episodes
window: false  # watch on the screen
n_episode_shown: 1  # in the video or the window

env:  # changes to the run's evaluation env; null keeps the run's value
  id: null
  data: null
  kwargs: {}  # +env.kwargs.NAME=VALUE, laid over the run's kwargs and eval_kwargs
  max_episode_steps: null
