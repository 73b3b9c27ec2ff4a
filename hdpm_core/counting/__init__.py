"""From boxes to answers: how many objects an image or a video holds, and whether that passes.

A `Plan` (`plan.py`) holds the user's rules, zones and lines. `counts.py` applies it to an image, and
`tally.py` to the tracks that `tracking.py` makes of a video. `sources.py` runs a model for either, and
`watching.py` finds the files that arrive in a folder. The tables are written by `export/counts.py`.
"""
