"""Model-assisted labelling.

Start at `clicks.py` for a box from a click (SAM), `learner.py` for a model that proposes boxes as it learns,
`exemplar.py` for a search from one box, and `annotating.py` for what the user's answers do to the labels.
"""
