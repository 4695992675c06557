import struct
import zlib

import cv2
import numpy as np
import pytest

from cholec.data.frames import cut_margins, decode_image
from cholec.errors import InputError

PICTURE = np.full((16, 24, 3), (10, 100, 200), np.uint8)


def png_claiming(width, height):
    data = cv2.imencode(".png", PICTURE)[1].tobytes()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def jpeg_claiming(width, height):
    data = cv2.imencode(".jpg", PICTURE)[1].tobytes()
    size_at = data.index(b"\xff\xc0") + 5
    return data[:size_at] + struct.pack(">HH", height, width) + data[size_at + 4 :]


def test_margins_are_cut_and_a_dark_frame_stays_whole():
    picture = cv2.circle(np.full((480, 854, 3), 8, np.uint8), (427, 240), 300, (60, 70, 160), -1)
    picture[5:8, 5:8] = 255
    assert cut_margins(picture).shape[:2] == pytest.approx((480, 600), abs=8)
    assert cut_margins(picture // 16).shape == picture.shape


@pytest.mark.parametrize("claiming", [png_claiming, jpeg_claiming])
def test_a_huge_picture_is_refused_by_its_header(claiming):
    np.testing.assert_allclose(decode_image(claiming(24, 16)), PICTURE, atol=2)
    for side in (10_000, 40_000):
        with pytest.raises(InputError, match=r"^frame: .* is past the limit"):
            decode_image(claiming(side, side), "frame")


@pytest.mark.parametrize(
    "data", [b"", b"text", png_claiming(24, 16)[:20], png_claiming(2_000_000, 1), jpeg_claiming(24, 16)[:100]], ids=len
)
def test_a_damaged_picture_is_refused(data):
    with pytest.raises(InputError, match="not a readable JPEG or PNG"):
        decode_image(data)
