"""Numbers and names in plain words."""

SPLIT_NAMES = {"train": "training", "val": "validation", "test": "test"}
CONFIDENCE_TIP = "Confidence is the model's estimate of the chance that a detection is right."
IOU_TIP = "IoU is the area that two boxes share, over the area that they cover together."
NO_TEST_PROPOSALS = "Test images get no proposals: accepted guesses would inflate the model's AP."
MATCH_TIP = f"A match needs an IoU of 0.5. {IOU_TIP}"


def time_left(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 55:
        return f"about {max(10, round(seconds / 10) * 10)} s left"
    return f"about {minutes} min left" if minutes < 90 else f"about {minutes / 60:.1f} h left"


def time_range(least: float, most: float) -> str:
    """From seconds."""
    unit, seconds = ("hours", 3600) if least > 3000 else ("minutes", 60)
    first = max(round(least / seconds), 1)
    return f"about {first} to {max(round(most / seconds), first + 1)} {unit}"
