"""How likely each label is to be wrong, and each unlabelled candidate to lack a label.

The default detector asks that as it trains. Its ablation and the review both read the `findings`.

`decoys` copies labels and makes them wrong on purpose. `evidence` is what the networks make of both, and the
`probe` says what each box shows. Three checks then measure their signs, each building on the one before:
which candidates are `objects`, which `labels` are wrong, and which objects are `missing` their label.
`mixture` learns to tell real cases from decoys, and how many are like them. `auditor` fits all this to a
dataset, and `ablation` decides what training leaves out.
"""
