# Curves and statistics over seeds: paceline compare runs=[DIR,...] out=FILE.html
runs: ???  # run folders, folders that hold runs (a multirun), or patterns such as runs/ant_*
out: compare.html  # one page that needs no other file
