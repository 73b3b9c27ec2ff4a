"""How likely each label is to be wrong, and each unlabelled detection to be an object that lacks its label.

The audit knows no detector. It works on the arrays in `evidence`, which a detector supplies from models that
did not train on the image. Outlier ablation and the review queue both read the result, rows of
`mistakes.FINDING`.

No label is known to be right, so `planted_errors` copies some and corrupts the copies. `mixture` learns to
tell the labels from those copies, and estimates how many labels are like them. Its features come from three
checks, each of which builds on the one before: which candidates are `objects`, which `labels` are wrong, and
which objects are `missing` their label. A linear `probe` on the boxes' descriptors serves all three.

`auditor` is the entry point, and `ablation` decides what training leaves out:

    def examine(number, planted):  # with models that never saw image `number`
        checked = boxes_to_check(images[number], planted)
        return Evidence(images[number], candidates[number], checked, measure(number, checked))

    labels = audit_labels(images, examine, groups, rivals, seed, monitor, "Checking the labels")
    ablated = ablate(images, labels.findings, [each.measured.descriptors for each in labels.evidence], groups)
    auditor, findings = audit_missing(labels, candidates.__getitem__, monitor, "Seeking missing boxes")
    findings_of_a_new_image = auditor.findings(its_evidence)
"""
