"""The formats, by the key that datasets and commands name them with."""

from hdpm_core.data.formats.annotations import Format, Reader
from hdpm_core.data.formats.coco.format import Coco
from hdpm_core.data.formats.createml import CreateMl
from hdpm_core.data.formats.csv_tables import HeaderlessCsv, TensorFlowCsv
from hdpm_core.data.formats.cvat import Cvat
from hdpm_core.data.formats.label_studio import LabelStudio
from hdpm_core.data.formats.labelme.format import LabelMe
from hdpm_core.data.formats.via import Via
from hdpm_core.data.formats.voc.format import Voc
from hdpm_core.data.formats.yolo.format import Yolo

# Those that can be written.
FORMATS: dict[str, type[Format]] = {Voc.name: Voc, Coco.name: Coco, Yolo.name: Yolo}
# All, in the order in which they are looked for in a folder.
READERS: dict[str, type[Reader]] = {
    form.name: form
    for form in (Voc, Coco, Yolo, LabelMe, Cvat, CreateMl, TensorFlowCsv, Via, LabelStudio, HeaderlessCsv)
}
