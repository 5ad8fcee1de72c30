"""Train the bundled detector on composed scenes, none of which is in the sample."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from rich.progress import track
from scenes import compose
from torch import Tensor
from torchvision.ops import generalized_box_iou_loss, sigmoid_focal_loss

from detcheck.models.tiny.network import CLASSES, INPUT_SIZE, STRIDE, TinyNetwork, cell_centres

WEIGHTS = Path(__file__).parents[1] / "detcheck" / "models" / "tiny" / "weights.pt"
SCENES, STEPS, BATCH_SIZE = 6000, 1500, 32
CENTRES = cell_centres(INPUT_SIZE // STRIDE, INPUT_SIZE // STRIDE, torch.device("cpu"))


def example(seed: str) -> tuple[Tensor, Tensor, Tensor]:
    """A scene's pixels, and the box and one-hot class that each cell should predict."""
    scene = compose(seed)
    pixels = np.array(scene.image.resize((INPUT_SIZE, INPUT_SIZE), Image.Resampling.BILINEAR))
    scale = INPUT_SIZE / torch.tensor(scene.image.size * 2)
    boxes, classes = torch.zeros(len(CENTRES), 4), torch.zeros(len(CENTRES), len(CLASSES))
    for label, corners in scene.objects:  # a spoon comes after its cup, and takes the cells they share
        box = torch.tensor(corners) * scale
        offset = (CENTRES - (box[:2] + box[2:]) / 2).abs()
        near = (offset <= ((box[2:] - box[:2]) / 4).clamp(STRIDE / 2, 1.5 * STRIDE)).all(dim=1)
        boxes[near] = box
        classes[near] = torch.eye(len(CLASSES))[CLASSES.index(label)]
    return torch.from_numpy(pixels), boxes, classes


def main() -> None:
    torch.manual_seed(0)
    examples = [example(f"train-{index}") for index in track(range(SCENES), "Composing")]
    pixels, boxes, classes = (torch.stack(column) for column in zip(*examples, strict=True))
    network = TinyNetwork()
    assert network.head.bias is not None
    network.head.bias.data[4:] = -4  # most cells are background
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=5e-3, total_steps=STEPS, pct_start=0.1)
    for _ in track(range(STEPS), "Training"):
        batch = torch.randint(SCENES, (BATCH_SIZE,))
        predicted, logits = network(pixels[batch])
        positive = classes[batch].any(dim=-1)
        class_loss = sigmoid_focal_loss(logits, classes[batch], reduction="sum") / positive.sum()
        box_loss = generalized_box_iou_loss(predicted[positive], boxes[batch][positive], reduction="mean")
        optimiser.zero_grad()
        (class_loss + 2 * box_loss).backward()
        optimiser.step()
        schedule.step()
    torch.save(network.state_dict(), WEIGHTS)


if __name__ == "__main__":
    main()
