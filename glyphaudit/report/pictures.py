"""From a chosen picture to a data URI."""

import base64
import io
from collections.abc import Callable
from contextlib import suppress

from PIL import Image, ImageChops

from glyphaudit.data.images import ImageSet
from glyphaudit.data.pictures import as_picture
from glyphaudit.data.transform import apply_transform
from glyphaudit.errors import GlyphauditError
from glyphaudit.records.files import Images
from glyphaudit.report.difference import NO_IMAGE
from glyphaudit.report.gallery import Picture, reduction
from glyphaudit.store.verified import Verified


class Pictures:
    def __init__(self, load: Callable[[Images], Verified[ImageSet]] | None) -> None:
        """Without `load`, no file is read."""
        self._load = load
        self._loaded: dict[str, ImageSet | None] = {}

    def __call__(self, picture: Picture) -> str:
        """Its `src`, which is NO_IMAGE where a file is not at hand."""
        if not all(self._images(each.images) for each in (picture, picture.minus) if each):
            return NO_IMAGE
        image, png = self._draw(picture), io.BytesIO()
        # Uncompressed, because builds of zlib compress differently and the page's bytes must not.
        image.reduce(reduction(image.height, image.width)).save(png, "PNG", compress_level=0)
        return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"

    @property
    def lacking(self) -> bool:
        return None in self._loaded.values()

    def _images(self, images: Images) -> ImageSet | None:
        if images.manifest not in self._loaded:
            self._loaded[images.manifest] = None
            with suppress(GlyphauditError):
                self._loaded[images.manifest] = self._load(images).value if self._load else None
        return self._loaded[images.manifest]

    def _draw(self, picture: Picture) -> Image.Image:
        images = self._loaded[picture.images.manifest]
        assert images
        image = as_picture(apply_transform(images.take([picture.row]), picture.transform).pixels[0])
        if picture.affine:
            image = image.transform(image.size, Image.Transform.AFFINE, picture.affine, Image.Resampling.BILINEAR)
        if picture.minus:
            other = self._draw(picture.minus)
            mode = image.mode if image.mode == other.mode else "RGB"
            image = ImageChops.difference(image.convert(mode), other.convert(mode))
        return image
