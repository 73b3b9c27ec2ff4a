"""The formats. Each is a package that implements `annotations.Format`."""

from hdpm_core.data.annotations import Format
from hdpm_core.data.coco.format import Coco
from hdpm_core.data.voc.format import Voc
from hdpm_core.data.yolo.format import Yolo

# In the order in which they are looked for in a folder.
FORMATS: dict[str, type[Format]] = {Voc.name: Voc, Coco.name: Coco, Yolo.name: Yolo}
