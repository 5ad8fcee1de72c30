import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from detcheck.data.images import ImageFile, decode, upright_size
from detcheck.errors import DetcheckError


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK", "I;16", "I"])
def test_every_mode_decodes_to_the_same_rgb(tmp_path, mode):
    grey = Image.new(mode, (6, 4), 102 * 257) if mode[0] == "I" else Image.new("RGB", (6, 4), "#666").convert(mode)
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


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_undone_as_pillow_does(tmp_path, orientation):
    exif, path = Image.Exif(), tmp_path / "turned.png"
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(np.arange(18, dtype=np.uint8).reshape(2, 3, 3)).save(path, exif=exif)
    with Image.open(path) as image:
        assert (
            decode(ImageFile(str(path), upright_size(str(path)))).tolist()
            == np.array(ImageOps.exif_transpose(image)).tolist()
        )


@pytest.mark.parametrize("side", [13_000, 50_000])
def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path, side):
    (tmp_path / "huge.ppm").write_text(f"P6 {side} {side} 255 ")
    with pytest.raises(DetcheckError, match="past the limit of 150 megapixels"):
        decode(ImageFile(str(tmp_path / "huge.ppm"), None))
