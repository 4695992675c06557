"""One prepared frame a second from a video, with OpenCV or with ffmpeg's command line."""

import subprocess
from pathlib import Path

import cv2
import numpy as np

from cholec.data.frames import SIZE, cut_margins


def with_opencv(video: Path, folder: Path) -> None:
    capture, number = cv2.VideoCapture(str(video)), 0
    step = round(capture.get(cv2.CAP_PROP_FPS))
    while (picture := capture.read()[1]) is not None:
        if number % step == 0:
            small = cv2.resize(cut_margins(picture), (SIZE, SIZE), interpolation=cv2.INTER_LINEAR)
            cv2.imwrite(str(folder / f"{video.stem}-{number // step:06d}.jpg"), small, [cv2.IMWRITE_JPEG_QUALITY, 90])
        number += 1


def with_ffmpeg(video: Path, folder: Path) -> None:
    """It does less: the margins stay."""
    filters = f"fps=1,scale={SIZE}:{SIZE}"
    command = ["ffmpeg", "-v", "error", "-i", video, "-vf", filters, "-q:v", "3", folder / f"{video.stem}-%06d.jpg"]
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True)


def frames_in(folder: Path, video: Path) -> list[np.ndarray]:
    return [cv2.imread(str(file)) for file in sorted(folder.glob(f"{video.stem}-*.jpg"))]
