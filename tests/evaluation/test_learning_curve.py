import pytest

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation import learning_curve
from hdpm_core.evaluation.learning_curve import SHARES, learning_curves, share_of
from hdpm_core.model.fitting import TrainingData
from tests.evaluation.making import record, square
from tests.review.shapes import SETTINGS, draw_shapes


@pytest.mark.parametrize("seed", range(4))
def test_shares_nest_keep_near_copies_together_and_hold_their_part_of_a_rare_class(seed):
    labels = [[("cat", square(0))] + [("dog", square(20))] * (n < 8) for n in range(80)]
    records = [record(n, own, "train", group=f"pair {n // 2}") for n, own in enumerate(labels)]
    data = TrainingData(records, {}, ("cat", "dog"))
    drawn = [{int(each.name) for each in share_of(data, share, seed)} for share in SHARES]
    assert drawn[0] < drawn[1] < drawn[2] and [len(each) for each in drawn] == [20, 40, 80]
    assert [sum(n < 8 for n in each) for each in drawn] == [2, 4, 8]
    assert all(n ^ 1 in each for each in drawn for n in each)


def test_the_curve_is_measured_on_images_that_no_share_trained_on(tmp_path, monkeypatch):
    dataset, trained_on, fit = open_dataset(draw_shapes(tmp_path / "shapes")), [], learning_curve.fit

    def watched_fit(data, *arguments, **options):
        trained_on.append({each.name for each in data.records})
        return fit(data, *arguments, **options)

    monkeypatch.setattr(learning_curve, "fit", watched_fit)
    curves = learning_curves(dataset, ["Cross"], SETTINGS, Monitor())
    assert len(trained_on) == 3 and not set.union(*trained_on) & {each.name for each in dataset.split("test")}
    half, whole = curves["Cross"].points[-2:]
    # Both labelled test crosses are found. The third has no label, and costs a third of the AP if it leads.
    assert half.boxes < whole.boxes and whole.ap > 66 and curves[None] == curves["Cross"]
    assert curves["Cross"].gain.points == pytest.approx(whole.ap - half.ap)
