"""Turning a video's pictures the way that a player shows them."""

from dataclasses import dataclass

import av
import numpy as np


@dataclass(frozen=True)
class Orientation:
    """One of the four quarter turns, with or without a mirror."""

    transposed: bool = False
    flipped_left_right: bool = False
    flipped_up_down: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Orientation":
        """Read the display matrix of `frame`. Any other angle is taken to the nearest quarter turn."""
        side_data = frame.side_data.get("DISPLAYMATRIX")
        if side_data is None:
            return cls()
        # A stored pixel (x, y) is shown at (a x + c y, b x + d y).
        (a, b), (c, d) = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2].tolist()
        if abs(b) + abs(c) > abs(a) + abs(d):
            return cls(transposed=True, flipped_left_right=c < 0, flipped_up_down=b < 0)
        return cls(transposed=False, flipped_left_right=a < 0, flipped_up_down=d < 0)

    def apply(self, picture: np.ndarray) -> np.ndarray:
        """Return the stored (H, W, 3) `picture` as it is shown."""
        if self == Orientation():
            return picture
        if self.transposed:
            picture = picture.transpose(1, 0, 2)
        if self.flipped_left_right:
            picture = picture[:, ::-1]
        if self.flipped_up_down:
            picture = picture[::-1]
        return np.ascontiguousarray(picture)
