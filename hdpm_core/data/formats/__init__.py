"""Reading and writing label files.

A format implements `annotations.Reader` to be opened, `EditableFormat` to be saved in place, or `Format` to
be converted to as well, and is listed in `registry.py`. It gives an `Annotation` for each image, with boxes
as (x0, y0, x1, y1): pixel edges counted from 0, or shares of the image's sides if `normalised`.

`pairing.read_paired` finds the images where each has a file of its own. Where one file describes many,
`collection.CollectionReader` does, and a new format is only this:

    class Rows(CollectionReader):
        name, title, suffixes = "rows", "Rows", (".rows",)

        def read_file(self, file, listing):
            cat = WrittenBox(0, "cat", Box(10, 5, 40, 30))  # as parsed from `file`
            return Collection(file, [Entry(Annotation(file, (cat,), filename="a.jpg"))])
"""
