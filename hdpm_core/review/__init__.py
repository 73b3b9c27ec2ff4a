"""Which labels deserve a second look, and what correcting them has gained.

`gathering.gather_evidence` does the slow part once, and `queue.Queue` ranks from it as the labels change.
"""
