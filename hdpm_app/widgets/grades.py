"""How the grade of a class looks on every page. Each has its own shape, so colour is not needed."""

from hdpm_core.evaluation.advice import Grade

GRADE_ICONS = {  # the icon and its colour
    Grade.GOOD: ("check-circle", "good"),
    Grade.FAIR: ("circle-half-full", "warning"),
    Grade.WEAK: ("alert", "bad"),
    Grade.UNKNOWN: ("help-circle-outline", "muted"),
}
