"""A small anchor-free network: each cell of a stride-8 grid predicts one box and a score per class."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, softplus

CLASSES = ("person", "cat", "cup", "spoon")
INPUT_SIZE = 160
STRIDE = 8


def _block(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def cell_centres(rows: int, columns: int, device: torch.device) -> Tensor:
    y, x = torch.meshgrid(torch.arange(rows, device=device), torch.arange(columns, device=device), indexing="ij")
    return (torch.stack([x, y], dim=-1).reshape(-1, 2) + 0.5) * STRIDE  # (cells, 2)


class TinyNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_block(3, 16, 2), _block(16, 32, 2), _block(32, 64, 2), _block(64, 64))
        self.middle = nn.Sequential(_block(64, 80, 2), _block(80, 80))
        self.coarse = nn.Sequential(_block(80, 80, 2), _block(80, 80))
        self.lateral = _block(80, 64)
        self.neck = _block(64, 64)
        self.head = nn.Conv2d(64, 4 + len(CLASSES), 1)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """From uint8 pixels (B, H, W, 3) to xyxy boxes (B, cells, 4) and logits (B, cells, classes)."""
        fine = self.fine(pixels.permute(0, 3, 1, 2).float() / 127.5 - 1)
        middle = self.middle(fine)
        middle = self.lateral(middle + interpolate(self.coarse(middle), middle.shape[-2:]))
        grid = self.head(self.neck(fine + interpolate(middle, fine.shape[-2:]))).float()
        cells = grid.flatten(2).transpose(1, 2)  # (B, cells, 4 + classes)
        centres = cell_centres(grid.shape[2], grid.shape[3], grid.device)
        reach = softplus(cells[..., :4]) * 2 * STRIDE  # to the left, top, right and bottom
        return torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=-1), cells[..., 4:]
