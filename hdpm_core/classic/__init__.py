"""The papers' detector: trees of Deformable Part Models (DPMs) that slide over a HOG pyramid.

The rest of the program reaches it only through `detector.py`. Boxes are (n, 4) pixel edges from 0, and a
cell of the pyramid is 8 pixels of the resized image.

- Detection (`model.py`): `features/` → `dpm/search.py` → `box_head/` → `fusion.py` → `Detections`.
- Training (`fit.py`): `hierarchy/growth.py` trains a node with `dpm/training/`, and splits it into head and
  tail, or into clusters with `vsn/`. `recipe.py` holds the hyperparameters.

    run = train(dataset, ["fish"], "run", Settings(features="hog"))
"""
