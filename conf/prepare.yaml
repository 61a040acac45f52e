# Find a better way to prepare a table for a model, or add one to a notebook:
#   paceline prepare table=FILE target=COLUMN out=DIR
#   paceline prepare notebook=FILE out=DIR
table: null  # CSV, Parquet or xlsx
target: null  # the column to predict; without a header, its number from 0
notebook: null  # .ipynb or .py. Its code is run, with your rights, so read it first
out: ???  # gets report.json, and the pipeline's files or the edited copy
run: null  # a run trained on env=dataprep; null is the built-in agent
checkpoint: best  # best, last or previous

estimator: linear  # linear, neighbours, trees, or your own: {_target_:my_module.make_model}
task: null  # classification or regression; null follows the metric, or else the target
metric: null  # any of scikit-learn's scorer names; null is accuracy or r2
ignore: []  # columns to leave out
keep: []  # columns that stay features, though they look like a copy of the target or a repeated id

test_share: 0.2
group: null  # a column whose values must not straddle a split, such as a patient; null looks for an id
time: null  # a column of dates or numbers; the latest rows become the test rows
seed: 0  # of the split and the folds

fits: 60  # how many pipelines the search may cross-validate
max_seconds: 35  # the search ends sooner if it takes this long; null never does
fit_seconds: 60  # for one pipeline's folds together; null has no limit

# How to read the file, where that is in doubt.
header: null  # true or false
decimal: null  # point or comma
date_order: null  # dmy, mdy or ymd
encoding: null  # such as cp1250 or shift_jis; null reads Unicode and Windows-1252

# How to run a notebook.
python: null  # its interpreter, which needs ipykernel and scikit-learn; null is Paceline's
model: null  # its number in the printed list, or its class; null is the final or best one
paths: []  # where its data is on this machine, as in [/kaggle/input=data]
cell_seconds: 60  # a cell that takes longer is interrupted, and the others go on
