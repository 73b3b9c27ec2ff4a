"""The backbones that `--features` can name, each with the spec that new models get."""

from hdpm_core.backbones.backbone import Backbone
from hdpm_core.backbones.dinov2_resnet import Dinov2Resnet
from hdpm_core.backbones.mobilenet import MobileNet

BACKBONES: dict[str, Backbone] = {backbone.name: backbone for backbone in (Dinov2Resnet(), MobileNet())}
