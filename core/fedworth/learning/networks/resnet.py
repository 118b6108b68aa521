"""ResNet-18 under timm's and torchvision's names for its weights, so that theirs load into it.

timm itself is not used, because it imports torchvision, which works only with the one build of
PyTorch that it was compiled for.
"""

from torch import Tensor, nn
from torch.nn.functional import max_pool2d

FEATURES = 512


class _Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1 = nn.Conv2d(before, after, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(after)
        self.conv2 = nn.Conv2d(after, after, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(after)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(before, after, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(after))

    def forward(self, maps: Tensor) -> Tensor:
        change: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_()))
        return change.add_(self.downsample(maps)).relu_()


class ResNet18(nn.Module):
    """Without its classifier."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(_Block(64, 64), _Block(64, 64))
        self.layer2 = nn.Sequential(_Block(64, 128), _Block(128, 128))
        self.layer3 = nn.Sequential(_Block(128, 256), _Block(256, 256))
        self.layer4 = nn.Sequential(_Block(256, FEATURES), _Block(FEATURES, FEATURES))

    def forward(self, images: Tensor) -> Tensor:
        """`[rows, 3, height, width]` to `[rows, FEATURES]`."""
        maps = max_pool2d(self.bn1(self.conv1(images)).relu_(), 3, stride=2, padding=1)
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            maps = layer(maps)
        return maps.mean((2, 3))
