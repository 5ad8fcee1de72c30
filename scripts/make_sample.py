"""Write the bundled sample. Changing it makes every baseline on `data = "sample"` not comparable."""

import json
from pathlib import Path

from scenes import compose

SAMPLE = Path(__file__).parents[1] / "detcheck" / "data" / "sample"
SCENES = 48
COCO_IDS = {"person": 1, "cat": 17, "cup": 47, "spoon": 50}


def main() -> None:
    (SAMPLE / "images").mkdir(parents=True, exist_ok=True)
    images = []
    annotations: list[dict[str, object]] = []
    for image_id in range(1, SCENES + 1):
        scene, name = compose(f"sample-{image_id}"), f"scene-{image_id:02}.jpg"
        scene.image.save(SAMPLE / "images" / name, quality=88)
        width, height = scene.image.size
        images.append({"id": image_id, "file_name": name, "width": width, "height": height})
        for label, (x0, y0, x1, y1) in scene.objects:
            box = [round(value, 1) for value in (x0, y0, x1 - x0, y1 - y0)]
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": COCO_IDS[label],
                    "bbox": box,
                    "area": round(box[2] * box[3], 2),
                    "iscrowd": 0,
                }
            )
    coco = {
        "info": {"description": "detcheck's sample. The boxes are model-labelled; see CREDITS.md."},
        "categories": [{"id": number, "name": name} for name, number in COCO_IDS.items()],
        "images": images,
        "annotations": annotations,
    }
    (SAMPLE / "annotations.json").write_text(json.dumps(coco, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
