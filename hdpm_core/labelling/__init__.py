"""Model-assisted labelling.

Start at `learner.py` for a model that proposes boxes as it learns, `exemplar.py` for a search from one box,
`surveying.py` for a trained tree's search of unlabelled photos, and `annotating.py` for what the user's
answers do to the labels. Boxes from clicks are in `segmentation`.
"""
