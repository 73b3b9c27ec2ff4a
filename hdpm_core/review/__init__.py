"""Which labels may be wrong or missing, and what correcting them has gained.

`gathering` gets a run's out-of-fold predictions, once, by `cross_validation`. `queue` ranks suspects from
them as the labels change: `label_matching` pairs labels with detections, `label_checks` finds the issues, and
`issue_scores` says how likely each is. That second half runs no model.
"""
