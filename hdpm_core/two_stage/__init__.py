"""The default detector: one box head says where objects are, and each class's tree of DPMs what they are.

An image goes one way, in `model.py`: the backbone's maps, their `projection`, the box head's candidates
(`networks/`), the trees' margins (`trees/`), and the `decision`. `fit.py` gives the steps of training.
`architecture.py` has the numbers that decide detections, which a model stores, and `recipe.py` those that
only training uses. Within this package, boxes are x0, y0, x1, y1 in the cells of the backbone's fine map.

>>> run = train(dataset, None, "run", Settings(refiner=RefinerRecipe(jitter=0.2)))  # doctest: +SKIP
"""
