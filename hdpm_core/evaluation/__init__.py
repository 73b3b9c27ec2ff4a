"""A model's accuracy on a dataset, why it is no higher, and what to do about that.

AP is in percent, precision and recall run from 0 to 1, and boxes are pixel edges from 0. `scoring.evaluate`
gives the figures alone. For the rest:

    evaluation = Evaluator(run.model, run.trees).assess(dataset, "test", Monitor())
    diagnosis = Diagnosis(evaluation.outcomes, run.model.thresholds)
    diagnosis.confusion  # (classes + 1, classes + 1): labelled by detected, with the background last
    for advice in advise(evaluation, diagnosis):
        print(advice.class_name, advice.grade, *advice.sentences, *advice.remedies)
"""
