"""The formats, by the key that datasets and commands name them with."""

from hdpm_core.data.formats.annotations import Format
from hdpm_core.data.formats.coco.format import Coco
from hdpm_core.data.formats.voc.format import Voc
from hdpm_core.data.formats.yolo.format import Yolo

# In the order in which they are looked for in a folder.
FORMATS: dict[str, type[Format]] = {Voc.name: Voc, Coco.name: Coco, Yolo.name: Yolo}
