import numpy as np
import pytest
from PIL import ExifTags, Image

from detcheck.data.images import ImageFile, decode
from detcheck.errors import DetcheckError


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK", "I;16"])
def test_every_mode_decodes_to_the_same_rgb(tmp_path, mode):
    grey = Image.new(mode, (6, 4), 102 * 257) if mode == "I;16" else Image.new("RGB", (6, 4), "#666").convert(mode)
    grey.save(tmp_path / "grey.tiff")
    pixels = decode(ImageFile(str(tmp_path / "grey.tiff"), (6, 4)))
    assert pixels.dtype == np.uint8
    assert pixels.tolist() == np.full((4, 6, 3), 102).tolist()


def test_a_rotated_photograph_is_read_upright_and_must_fit_its_annotation(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (6, 4)).save(tmp_path / "turned.jpg", exif=exif)
    assert decode(ImageFile(str(tmp_path / "turned.jpg"), (4, 6))).shape == (6, 4, 3)
    with pytest.raises(DetcheckError, match="is 4x6 upright, but its annotation says 6x4"):
        decode(ImageFile(str(tmp_path / "turned.jpg"), (6, 4)))
