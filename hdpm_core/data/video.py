"""The one video decoder: frames as a player shows them, each with its own number and time.

Opening a file reads its packets' timestamps without decoding them. A frame's number is the rank of its
timestamp, so it is the same after a seek as from the start, at any frame rate and beyond any damage.
"""

import math
from array import array
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.pixels import to_rgb
from hdpm_core.data.stacks import Stack, count_frames

if TYPE_CHECKING:
    import av
    from av.video.reformatter import VideoReformatter

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".mpg", ".mpeg"}
    | {".ts", ".mts", ".m2ts", ".h264", ".h265", ".hevc", ".264", ".265", ".m2t", ".m2v", ".mpe", ".vob"}
    | {".asf", ".mod", ".tod", ".3g2", ".f4v", ".qt", ".divx", ".ogv", ".mxf", ".dv", ".y4m"}
)

# FFmpeg goes by content, and would follow a playlist under any name to other files and to the network.
_DEMUXERS = "mov,matroska,avi,asf,flv,mpeg,mpegts,mpegvideo,h264,hevc,ogg,mxf,dv,yuv4mpegpipe"
_PROBED_FRAMES = 8  # enough to show whether the decoder's order is that of the timestamps
_USUAL_RATE = 25
_END_SLACK = 1.0  # seconds by which an intact stream may end before its header says
_MOST_FRAMING = 1024  # bytes between two packets of an intact Matroska file
_HDR_TRANSFERS = (16, 18)  # PQ and HLG, as H.273 numbers them
_BT709 = 1


@dataclass(frozen=True, eq=False)
class Frame:
    number: int  # from 0
    time: float  # seconds after the first frame
    image: np.ndarray  # (rows, columns, 3) uint8 RGB, upright

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]


@dataclass(frozen=True, eq=False)
class Video:
    """A video file. It holds nothing open, so threads may share it."""

    path: Path
    size: tuple[int, int]  # width and height of every `Frame.image`
    times: np.ndarray  # (frames,) seconds after the first frame
    duration: float  # seconds, to the end of the last frame
    cut_short: bool
    # Timestamps of all frames and of the keyframes, rising. Both are empty if they do not tell the frames
    # apart, as in a raw stream. Frames are then counted from the start, at the stated rate.
    stamps: np.ndarray = field(repr=False)
    key_stamps: np.ndarray = field(repr=False)
    damaged: set[int] = field(default_factory=set, repr=False)  # frames found lost or spoilt so far

    def __len__(self) -> int:
        return len(self.times)

    def number_at(self, time: float) -> int:
        """The frame that is on screen at `time`."""
        return max(int(np.searchsorted(self.times, time, "right")) - 1, 0)

    def reader(self) -> "VideoReader | StackReader":
        return VideoReader(self)

    def frames(self, numbers: Iterable[int] | None = None) -> Generator[Frame]:
        """All frames, or those of the rising `numbers`. For one that is lost, the next stands in."""
        last = -1
        with closing(self.reader()) as reader:
            for number in range(len(self)) if numbers is None else numbers:
                if number > last:
                    if (frame := reader.read(number)) is None:
                        return
                    last = frame.number
                    yield frame

    @property
    def damage(self) -> str | None:
        """A sentence for the user. Damage inside the file is known only once it has been decoded."""
        faults = []
        if damaged := self.damaged.copy():
            first = min(damaged)
            faults.append(f"is damaged from frame {first:,} ({time_text(self.times[first])})")
        if self.cut_short:
            faults.append(f"is cut short after {time_text(self.duration)}")
        return f"{self.path} {' and '.join(faults)}. What could be read is used." if faults else None


class StackVideo(Video):
    """An animation, or the pages of a TIFF. Pages may differ from `size`, which is the first one's."""

    def reader(self) -> "StackReader":
        return StackReader(self)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


def holds_video(path: Path) -> bool:
    """By content, whatever its name. HEIC and AVIF photos share MP4's container, and are not videos."""
    with suppress(HdpmError), _opened(path) as stream:
        return stream.frames > 1 or "mov" not in stream.container.format.name
    return False


def time_text(seconds: float) -> str:
    """Such as 1:05.2, or 2:01:05.2."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"


def open_video(path: Path | str, monitor: Monitor | None = None) -> Video:
    """A video file, an animated GIF, PNG, WebP or AVIF, or a TIFF of many pages.

    For example:

        video = open_video("clip.mp4")
        len(video), video.duration  # frames, and seconds
        next(video.frames()).image  # (rows, columns, 3) uint8 RGB
    """
    path, monitor = Path(path), monitor or Monitor()
    if count_frames(path) > 1:
        return _open_stack(path, monitor)
    with _opened(path) as stream:
        stamps, key_stamps, usable, cut_short, before_holes = _index(stream, monitor)
        tick, rate = float(stream.time_base or 0), float(stream.guessed_rate or _USUAL_RATE)
    with _opened(path) as stream:
        probe = filter(None, _decoded(stream, _packets(stream)))
        if (first := next(probe, None)) is None:
            raise HdpmError(f"Cannot read the video {path}: none of its frames can be decoded.")
        size = _shown_size(first, float(stream.sample_aspect_ratio or 1))
        order = np.array([probed.pts for probed in chain([first], islice(probe, _PROBED_FRAMES))], float)
    if usable and np.isin(order, stamps).all() and (np.diff(order) > 0).all():
        stamps = stamps[stamps >= first.pts]  # a recording may begin before its first keyframe
        times = (stamps - stamps[0]) * tick
        last_length = float(times[-1] - times[-2]) if len(times) > 1 else 1 / rate
        damaged = set(np.searchsorted(stamps, before_holes).tolist())
        return Video(
            path, size, times, float(times[-1]) + last_length, cut_short, stamps, key_stamps, damaged
        )
    count = len(stamps)
    return Video(path, size, np.arange(count) / rate, count / rate, cut_short, stamps[:0], stamps[:0])


def _open_stack(path: Path, monitor: Monitor) -> Video:
    with closing(Stack(path)) as stack:
        height, width = stack.read(0).shape[:2]
        times, no_stamps = np.cumsum([0, *stack.durations(monitor)]), np.empty(0, np.int64)
    return StackVideo(path, (width, height), times[:-1], float(times[-1]), False, no_stamps, no_stamps)


class StackReader:
    """As `VideoReader`."""

    def __init__(self, video: Video) -> None:
        self._video, self._stack = video, Stack(video.path)

    def read(self, number: int) -> Frame | None:
        video = self._video
        for found in range(number, len(video)) if number >= 0 else ():
            try:
                return Frame(found, float(video.times[found]), self._stack.read(found))
            except HdpmError:
                video.damaged.add(found)
        return None

    def close(self) -> None:
        self._stack.close()


class VideoReader:
    """Reads frames in any order, on one thread. Going forwards is quickest. Close it after use."""

    def __init__(self, video: Video) -> None:
        from av.video.reformatter import VideoReformatter

        self._video = video
        self._reformatter = VideoReformatter()  # kept, since its tables for HDR take seconds to build
        self._open = ExitStack()
        self._pictures: Iterator[av.VideoFrame | None] = iter(())
        self._position: int | None = None  # the frame decoded last, or the one before a seek's target

    def read(self, number: int) -> Frame | None:
        """That frame or, if it is lost, the next that is not. None beyond the last."""
        video = self._video
        if not 0 <= number < len(video):
            return None
        keys = self._keys_until(number)
        if self._position is None or number <= self._position or keys > self._keys_until(self._position + 1):
            self._seek(keys)
        for found, picture in self._numbered():
            if found >= number:
                video.damaged.update(range(number, found))
                return Frame(
                    found, float(video.times[found]), _upright(picture, video.size, self._reformatter)
                )
        if len(video.stamps) and not video.cut_short:
            video.damaged.add(number)
        self._position = None
        return None

    def close(self) -> None:
        self._pictures, self._position = iter(()), None
        self._open.close()

    def _keys_until(self, number: int) -> int:
        video = self._video
        if not len(video.stamps):
            return 0
        return int(np.searchsorted(video.key_stamps, video.stamps[min(number, len(video) - 1)], "right"))

    def _seek(self, keys: int) -> None:
        """To the last of the first `keys` keyframes, or earlier."""
        from av import FFmpegError

        self.close()
        video, back = self._video, 1
        # Containers without an index land late. Each try then aims twice as far back.
        while back < keys:
            stream = self._open.enter_context(_opened(video.path))
            with suppress(FFmpegError):
                stream.container.seek(int(video.key_stamps[keys - back]), stream=stream)  # type: ignore[attr-defined]
                packets = _packets(stream)
                key = next((packet for packet in packets if packet.is_keyframe), None)
                if key is not None and key.pts is not None and key.pts <= video.key_stamps[keys - 1]:
                    self._pictures = _decoded(stream, chain([key], packets))
                    self._position = int(np.searchsorted(video.stamps, key.pts)) - 1
                    return
            self.close()
            back *= 2
        stream = self._open.enter_context(_opened(video.path))
        self._pictures, self._position = _decoded(stream, _packets(stream)), -1

    def _numbered(self) -> Iterator[tuple[int, "av.VideoFrame"]]:
        video = self._video
        for picture in self._pictures:
            assert self._position is not None
            number = self._position + 1
            if picture is not None and picture.pts is not None and len(video.stamps):
                number = int(np.searchsorted(video.stamps, picture.pts))
            if self._position < number < len(video):
                if picture is None or picture.is_corrupt:
                    video.damaged.add(number)
                if picture is not None:
                    self._position = number
                    yield number, picture


def open_container(path: Path) -> "av.container.InputContainer":
    import av

    # Cameras write tags in any encoding. PyAV 18 fails on them unless told not to; 19 has no such option.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
    return av.open(f"file:{path}", "r", container_options={"format_whitelist": _DEMUXERS}, **lenient)


@contextmanager
def _opened(path: Path) -> Iterator["av.VideoStream"]:
    import av

    def failure(cause: str) -> HdpmError:
        return HdpmError(f"Cannot read the video {path}: {cause}.")

    if not path.is_file():
        raise failure("it is not an ordinary file" if path.exists() else "there is no such file")
    try:
        container = open_container(path)
    except PermissionError as error:
        raise failure(str(error.strerror)) from error
    except av.FFmpegError as error:
        raise failure("it is not a video file, or its recording broke off before its index") from error
    with container:
        films = [s for s in container.streams.video if not s.disposition & s.disposition.attached_pic]
        if not films:
            raise failure("it holds no pictures")
        if films[0].codec_context is None:
            raise failure("there is no decoder for its codec")
        films[0].codec_context.thread_type = "SLICE"  # frame threads lose a damaged frame's mark at times
        yield films[0]


def _packets(stream: "av.VideoStream", *, others: bool = False) -> Iterator["av.Packet"]:
    """As far as the container can be read, and with those of the `others` streams if asked."""
    from av import FFmpegError

    with suppress(FFmpegError, IndexError):  # PyAV raises the second if damage looks like a new stream
        packets = stream.container.demux(*(() if others else [stream]))  # type: ignore[attr-defined]
        yield from (packet for packet in packets if packet.size)


def _decoded(stream: "av.VideoStream", packets: Iterable["av.Packet"]) -> Iterator["av.VideoFrame | None"]:
    """The pictures in the order of showing, and None for each packet that fails."""
    from av import FFmpegError

    for packet in chain(packets, [None]):
        try:
            yield from stream.decode(packet)
        except FFmpegError:
            yield None


class _Index(NamedTuple):
    stamps: np.ndarray
    key_stamps: np.ndarray
    usable: bool  # whether the timestamps tell the frames apart
    cut_short: bool
    before_holes: list[
        int
    ]  # the last timestamp before each stretch that the demuxer passed over or found broken


def _index(stream: "av.VideoStream", monitor: Monitor) -> _Index:
    stamps, key_stamps, before_holes = array("q"), array("q"), []
    usable, broken_end, end, last_dts, position = True, False, 0, -math.inf, None
    skips_silently = "matroska" in stream.container.format.name
    for packet in _packets(stream, others=skips_silently):
        monitor.check()
        if skips_silently and packet.pos is not None:
            if stamps and position is not None and packet.pos - position > _MOST_FRAMING:
                before_holes.append(stamps[-1])
            extras = sum(extra.data_size for extra in packet.iter_sidedata())  # such as an alpha channel
            position = max(packet.pos, position or 0) + packet.size + extras
        if packet.stream_index != stream.index:
            continue
        stamp, dts = packet.pts or 0, last_dts if packet.dts is None else packet.dts
        usable &= packet.pts is not None and dts >= last_dts
        if broken_end and stamps:
            before_holes.append(stamps[-1])
        last_dts, broken_end, end = dts, packet.is_corrupt, max(end, stamp + (packet.duration or 0))
        if packet.is_keyframe:
            key_stamps.append(stamp)
        if not packet.is_discard:  # a trimmed phone video keeps the frames that its first one refers to
            stamps.append(stamp)
    ordered, stated = np.sort(stamps), _stated_end(stream)
    ends_early = usable and stated is not None and end * float(stream.time_base or 0) < stated - _END_SLACK
    usable &= bool(np.diff(ordered).all())
    return _Index(ordered, np.sort(key_stamps), usable, broken_end or ends_early, before_holes)


def _stated_end(stream: "av.VideoStream") -> float | None:
    """In seconds. The container's own duration counts only if no sound could outlast the pictures."""
    tick = float(stream.time_base or 0)
    if stream.container.format.name == "avi":  # whose duration FFmpeg scales to the bytes that are there
        return stream.frames * tick
    if stream.duration and "mov" in stream.container.format.name:  # elsewhere an estimate, or the sound's
        return ((stream.start_time or 0) + stream.duration) * tick
    with suppress(KeyError, ValueError):
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))  # Matroska's
        return 3600 * hours + 60 * minutes + seconds
    whole = stream.container.duration  # type: ignore[attr-defined]
    return whole / 1e6 if whole and len(stream.container.streams) == 1 else None


def _display_matrix(picture: "av.VideoFrame") -> np.ndarray:
    """(2, 2) of -1, 0 and 1: a stored point (x, y) is shown at (x, y) @ matrix."""
    if (stored := picture.side_data.get("DISPLAYMATRIX")) is None:
        return np.eye(2)
    matrix = np.frombuffer(bytes(stored), np.int32).reshape(3, 3)[:2, :2].astype(float)
    straight = abs(matrix[0, 0]) >= abs(matrix[0, 1])
    return np.where(matrix < 0, -1, 1) * (np.eye(2) if straight else 1 - np.eye(2))


def _shown_size(picture: "av.VideoFrame", pixel_aspect: float) -> tuple[int, int]:
    width, height = max(round(picture.width * pixel_aspect), 1), picture.height
    return (width, height) if _display_matrix(picture)[0, 0] else (height, width)


def picture_pixels(picture: "av.VideoFrame", reformatter: "VideoReformatter") -> np.ndarray:
    """A `Frame.image` of a picture that belongs to no file."""
    return _upright(picture, _shown_size(picture, 1), reformatter)


def _upright(picture: "av.VideoFrame", size: tuple[int, int], reformatter: "VideoReformatter") -> np.ndarray:
    matrix = _display_matrix(picture)
    width, height = size if matrix[0, 0] else size[::-1]
    if (
        picture.format.name.startswith("gray") and picture.format.components[0].bits > 8
    ):  # as from a thermal camera
        image = to_rgb(reformatter.reformat(picture, width, height, "gray16le", threads=1).to_ndarray())
    else:
        # Phones record in HDR by default, which looks washed out unless it is mapped to ordinary colours.
        hdr = picture.color_trc in _HDR_TRANSFERS
        colours: dict[str, Any] = {"dst_color_trc": _BT709, "dst_color_primaries": _BT709} if hdr else {}
        image = reformatter.reformat(picture, width, height, "rgb24", threads=1, **colours).to_ndarray()
    if picture.interlaced_frame:
        image = _deinterlaced(image)
    across, down = matrix.sum(axis=0).astype(int)
    return np.ascontiguousarray((image if matrix[0, 0] else image.swapaxes(0, 1))[::down, ::across])


def _deinterlaced(image: np.ndarray) -> np.ndarray:
    """Each row of the bottom field becomes the median of itself and its neighbours, so still detail stays.

    FFmpeg's filters look at the frames before and after, and would give other pixels after a seek.
    """
    image = np.pad(image, ((0, 1), (0, 0), (0, 0)), "reflect")
    above, below = image[:-2:2], image[2::2]
    image[1:-1:2] = image[1:-1:2].clip(np.minimum(above, below), np.maximum(above, below))
    return image[:-1]
