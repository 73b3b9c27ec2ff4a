from PIL import ImageColor

from hdpm_core.data.colours import PALETTE, class_colours

NAMES = [f"class {number}" for number in range(len(PALETTE))]


def test_no_colour_repeats_until_all_are_used():
    assert sorted(class_colours(NAMES).values()) == sorted(PALETTE)
    twice = class_colours([*NAMES, *(f"other {name}" for name in NAMES)])
    assert sorted(twice.values()) == sorted(2 * PALETTE)


def test_a_colour_depends_on_neither_order_nor_spelling():
    assert class_colours(NAMES) == class_colours(reversed(NAMES))
    assert class_colours(["Cat"])["Cat"] == class_colours(["cat"])["cat"]


def test_settled_colours_stay():
    settled = class_colours(NAMES[6:])
    colours = class_colours(NAMES, settled)
    assert settled.items() <= colours.items() and len(set(colours.values())) == len(NAMES)


def test_no_class_is_grey():
    assert all(max(rgb) - min(rgb) > 50 for rgb in map(ImageColor.getrgb, PALETTE))
