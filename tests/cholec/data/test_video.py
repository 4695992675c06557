from fractions import Fraction

import av
import numpy as np
import pytest

from cholec.data.alignment import align
from cholec.data.frames import cut_margins
from cholec.data.video import VideoFile
from cholec.errors import InputError
from tests.cholec.data.test_annotations import phases_in

BITS = 18
STREAMS = [("a.ts", "libx264"), ("a.m2ts", "libx264"), ("a.ts", "mpeg2video"), ("a.mpg", "mpeg2video")]
MPEG = {"g": "50", "bf": "2", "qmax": "3", "sc_threshold": "1000000000"}


def write_counter(path, ticks, base, codec="libx264", x264="", first=0, **options):
    """Each frame shows `first` plus its index in stripes, and is stamped `ticks[index] * base` seconds."""
    with av.open(str(path), "w", options=options) as container:
        tuning = {"preset": "veryfast", "bf": "2", "threads": "1", "x264-params": x264}
        stream = container.add_stream(codec, 1 / base, options=tuning if codec == "libx264" else MPEG)
        stream.cctx.width, stream.cctx.height = 8 * BITS, 16
        for index, tick in enumerate(ticks):
            stripes = (((first + index) >> np.arange(BITS)) & 1).repeat(8) * 255
            frame = av.VideoFrame.from_ndarray(np.tile(stripes.astype(np.uint8), (16, 1)), format="gray")
            frame.pts, frame.time_base = int(tick), base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def shown(pictures):
    return [int((picture[8, 4::8, 0] > 127) @ (1 << np.arange(BITS))) for picture in pictures]


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.mov", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        *STREAMS,
    ],
)
@pytest.mark.parametrize(
    "fps", [Fraction(25), Fraction(30000, 1001), Fraction(30), Fraction(50), Fraction(60)], ids=str
)
def test_samples_are_taken_by_time(tmp_path, name, codec, fps):
    video = VideoFile.scan(write_counter(tmp_path / name, range(int(8.5 * fps)), 1 / fps, codec))
    assert shown(video.pictures(1)) == [round(second * fps) for second in range(9)]
    assert shown(video.pictures(0.25)) == [round(second * fps) for second in (0, 4, 8)]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize(
    "x264", ["keyint=1", "keyint=7", "keyint=31:bframes=5", "keyint=9:open-gop=1", "keyint=9:intra-refresh=1"]
)
def test_every_kind_of_keyframe_gives_the_pixels_of_a_full_decode(tmp_path, name, x264):
    file = write_counter(tmp_path / name, range(400), Fraction(1, 25), x264=f"{x264}:scenecut=0:b-adapt=0")
    with av.open(str(file)) as container:
        expected = [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]
    for every in (5, 25, 300):
        assert np.array_equal(list(VideoFile.scan(file).pictures(25 / every)), expected[::every])


def test_a_variable_rate_is_sampled_by_time_and_labelled_by_frame(tmp_path):
    ticks = [*range(0, 200, 1), *range(200, 400, 10), *range(600, 700, 2)]  # 50 fps, 5 fps, a 4 s freeze, 25 fps
    video = VideoFile.scan(write_counter(tmp_path / "a.mp4", ticks, Fraction(1, 50)))
    expected = [0, 50, 100, 150, 200, 205, 210, 215, 219, 219, 219, 219, 220, 245]
    assert shown(video.pictures(1))[:14] == expected
    (labels := tmp_path / "a.txt").write_text(
        "".join(f"{frame}\t{'ab'[frame >= 210]}\n" for frame in range(len(ticks)))
    )
    assert align(phases_in(labels, "ab"), None, video, None).labels(1)[0].tolist() == [int(f >= 210) for f in expected]


def test_labels_stay_aligned_to_the_end_of_two_hours_at_29_97(tmp_path):
    count = int(7200 * 30000 / 1001)
    video = VideoFile(tmp_path / "long.mp4", np.arange(count) * 1001 / 30000)
    frames = video.frame_numbers(np.arange(7200.0))
    assert np.abs(frames - np.arange(7200) * 30000 / 1001).max() <= 0.51
    (labels := tmp_path / "a.txt").write_text(
        "".join(f"{frame}\t{'ab'[int(frame >= frames[7195])]}\n" for frame in range(count))
    )
    assert align(phases_in(labels, "ab"), None, video, None).labels(1)[0].tolist() == [0] * 7195 + [1] * 5


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})])
def test_a_truncated_video_is_named(tmp_path, name, options):
    file = write_counter(tmp_path / name, range(1000), Fraction(1, 25), **options)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10])
    with pytest.raises(InputError, match=f"{name}: truncated"):
        VideoFile.scan(file)


def test_an_avi_that_dropped_frames_keeps_its_times(tmp_path):
    file = write_counter(tmp_path / "a.avi", [tick for tick in range(400) if tick % 5 != 3], Fraction(1, 25), "mpeg4")
    assert shown(VideoFile.scan(file).pictures(1)) == list(range(0, 320, 20))


def test_a_playlist_in_place_of_a_video_opens_no_other_file(tmp_path):
    write_counter(tmp_path / "other.mp4", range(50), Fraction(1, 25))
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(InputError, match="not a readable video"):
        VideoFile.scan(tmp_path / "a.mp4")


def test_skipping_frames_gives_the_pixels_of_a_full_decode_on_real_clips(real_data):
    for clip in sorted((real_data / "clips").glob("video*.mp4")):
        with av.open(str(clip)) as container:
            expected = [f.to_ndarray(format="bgr24") for i, f in enumerate(container.decode(video=0)) if i % 25 == 0]
        assert np.array_equal(list(VideoFile.scan(clip).pictures(1)), expected)
        assert cut_margins(expected[0]).shape[1] < 854
    with pytest.raises(InputError, match="no video stream"):
        VideoFile.scan(real_data / "clips" / "no-video-stream.mp4")


@pytest.mark.parametrize(("name", "codec"), STREAMS)
@pytest.mark.parametrize("starts", [(0, 0), (0, 0, 0), (0, 100), (0, 90_000), (90_000, 0)], ids=str)
def test_joined_streams_play_one_after_the_other(tmp_path, name, codec, starts):
    parts = [
        write_counter(tmp_path / name, range(start, start + 160), Fraction(1, 25), codec, first=160 * part).read_bytes()
        for part, start in enumerate(starts)
    ]
    video = VideoFile.scan(b"".join(parts))
    assert video.seconds == pytest.approx(6.4 * len(parts), abs=0.05)
    assert shown(video.pictures(5)) == list(range(0, 160 * len(parts), 5))


@pytest.mark.parametrize(("name", "codec"), STREAMS)
def test_a_short_pause_in_a_stream_keeps_its_length(tmp_path, name, codec):
    file = write_counter(tmp_path / name, [*range(50), *range(150, 200)], Fraction(1, 25), codec)
    assert VideoFile.scan(file).seconds == pytest.approx(8, abs=0.05)


def test_a_joined_stream_whose_parts_have_different_ids_is_refused(tmp_path):
    files = [
        write_counter(tmp_path / f"{pid}.ts", range(160), Fraction(1, 25), mpegts_start_pid=pid)
        for pid in ("256", "300")
    ]
    with pytest.raises(InputError, match="its video stream ends 50% of the way"):
        VideoFile.scan(b"".join(file.read_bytes() for file in files))


def without_the_first_packets(file, count):
    cut = file.with_stem("cut")
    with av.open(str(file)) as source, av.open(str(cut), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in [packet for packet in source.demux() if packet.size][count:]:
            packet.stream = stream
            target.mux(packet)
    return cut


@pytest.mark.parametrize(("name", "codec"), [*STREAMS, ("a.mkv", "libx264")])
def test_a_video_that_starts_between_keyframes_keeps_its_clock(tmp_path, name, codec):
    x264 = "keyint=51:scenecut=0:b-adapt=0"
    file = write_counter(tmp_path / name, range(300), Fraction(1, 25), codec, x264)
    pictures = shown(VideoFile.scan(without_the_first_packets(file, 16)).pictures(1))
    assert pictures[2:] == list(range(66, 300, 25))
    assert len(pictures) == 12


def test_a_long_start_that_does_not_decode_is_refused(tmp_path):
    file = write_counter(tmp_path / "a.mkv", range(600), Fraction(1, 25), x264="keyint=500:scenecut=0")
    with pytest.raises(InputError, match="damaged; nothing decodes at 0 s"):
        list(VideoFile.scan(without_the_first_packets(file, 16)).pictures(1))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("quarters", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_pictures_are_turned_as_a_player_shows_them(tmp_path, name, quarters, mirrored):
    def pictures(turn):
        frame = av.VideoFrame.from_ndarray(np.arange(16 * 32, dtype=np.uint8).reshape(16, 32) // 2, format="gray")
        with av.open(str(tmp_path / name), "w") as container:
            stream = container.add_stream("libx264", 1)
            stream.cctx.width, stream.cctx.height = 32, 16
            stream.set_display_rotation(*turn)  # anticlockwise, and then mirrored
            for frame.pts in range(3):
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return np.array(list(VideoFile.scan(tmp_path / name).pictures(1)))

    expected = np.rot90(pictures((0, False)), quarters, axes=(1, 2))
    assert np.array_equal(pictures((90 * quarters, mirrored)), expected[:, :, ::-1] if mirrored else expected)
