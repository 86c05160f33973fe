"""Convolutional networks. ResNet and MobileNet are layer for layer as torchvision has them."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from .parameters import randomised


class _BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (y + self.downsample(x)).relu()


class _ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_BasicBlock(max(64, width // 2), width), _BasicBlock(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(functional.adaptive_avg_pool2d(x, 1).flatten(1))


def resnet18() -> nn.Module:
    module = _ResNet18()
    module.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return module


def _conv_norm(
    inputs: int, outputs: int, size: int, *after: nn.Module, **options: int
) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False, **options)
    nn.init.kaiming_normal_(conv.weight)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), *after)


class _SqueezeExcite(nn.Sequential):
    def __init__(self, width: int) -> None:
        narrow = 8 * -(-width // 32)
        layers = nn.Conv2d(width, narrow, 1), nn.ReLU(), nn.Conv2d(narrow, width, 1)
        super().__init__(nn.AdaptiveAvgPool2d(1), *layers, nn.Hardsigmoid())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * super().forward(x)


class _Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def mobilenet_v3() -> nn.Module:
    """The small one, with random weights."""
    blocks = [  # Kernel size, inner width, output width, stride.
        (3, 16, 16, 2), (3, 72, 24, 2), (3, 88, 24, 1), (5, 96, 40, 2), (5, 240, 40, 1),
        (5, 240, 40, 1), (5, 120, 48, 1), (5, 144, 48, 1), (5, 288, 96, 2), (5, 576, 96, 1),
        (5, 576, 96, 1),
    ]  # fmt: skip
    layers, width = [_conv_norm(3, 16, 3, nn.Hardswish(), stride=2)], 16
    for index, (size, inner, outputs, stride) in enumerate(blocks):
        activation = nn.ReLU if index < 3 else nn.Hardswish
        parts = [_conv_norm(width, inner, 1, activation())] if inner != width else []
        parts.append(_conv_norm(inner, inner, size, activation(), stride=stride, groups=inner))
        if index not in (1, 2):
            parts.append(_SqueezeExcite(inner))
        parts.append(_conv_norm(inner, outputs, 1))
        layers.append((_Residual if (stride, width) == (1, outputs) else nn.Sequential)(*parts))
        width = outputs
    layers += _conv_norm(width, 576, 1, nn.Hardswish()), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    layers += nn.Linear(576, 1024), nn.Hardswish(), nn.Dropout(0.2), nn.Linear(1024, 1000)
    return randomised(nn.Sequential(*layers))


def _double_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(*(_conv_norm(width, outputs, 3, nn.ReLU()) for width in (inputs, outputs)))


class _UNetLevel(nn.Module):
    def __init__(self, width: int, below: nn.Module, up: nn.Module) -> None:
        super().__init__()
        self.down = nn.Sequential(nn.MaxPool2d(2), _double_conv(width, 2 * width), below, up)
        self.merge = _double_conv(3 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.merge(torch.cat([x, self.down(x)], 1))


def unet() -> nn.Module:
    """Each level goes up in another of the usual ways."""
    level = _UNetLevel(32, nn.Identity(), nn.ConvTranspose2d(64, 64, 2, 2))
    level = _UNetLevel(16, level, nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True))
    level = _UNetLevel(8, level, nn.Upsample(scale_factor=2))
    return randomised(nn.Sequential(_double_conv(3, 8), level, nn.Conv2d(8, 3, 1)))


def video_net() -> nn.Module:
    return randomised(
        nn.Sequential(
            nn.Conv3d(3, 8, 3, (1, 2, 2), 1, padding_mode="replicate"),
            nn.InstanceNorm3d(8, affine=True),
            nn.PReLU(8),
            nn.AvgPool3d(2, ceil_mode=True),
            nn.Conv3d(8, 12, 3, padding=2, dilation=2, groups=2),
            nn.GroupNorm(3, 12),
            nn.Mish(),
            nn.Upsample(scale_factor=2, mode="trilinear"),
            nn.ConvTranspose3d(12, 2, 3, 2, 1, output_padding=1),
        )
    )


class _SpatialTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 8, 5), nn.ELU())
        self.theta = nn.Linear(8, 6)
        self.head = nn.Sequential(nn.Conv2d(3, 8, 3), nn.PixelShuffle(2))
        self.register_buffer("identity", torch.eye(2, 3))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        theta = self.identity + self.theta(self.features(x).mean((2, 3))).view(-1, 2, 3)
        grid = functional.affine_grid(theta, (x.shape[0], 3, 12, 10), align_corners=False)
        return self.head(functional.grid_sample(x, grid, align_corners=False))


def spatial_transformer() -> nn.Module:
    return _SpatialTransformer()
