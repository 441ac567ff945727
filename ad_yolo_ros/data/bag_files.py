"""One file of a bag as topics and raw messages: MCAP, sqlite3 or ROS 1, whole or cut off.

No metadata or type definitions are needed, since only well-known message types are read.
"""

from __future__ import annotations

import bz2
import contextlib
import io
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import lz4.frame
import zstandard
from mcap import records
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader, breakup_chunk

from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.limits import MAX_MESSAGE_BYTES

SUFFIXES = (".bag", ".bag.active", ".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
ROS1_MAGIC, ZSTD_MAGIC = b"#ROSBAG V2.0\n", b"\x28\xb5\x2f\xfd"
MESSAGE, BAG_HEADER, CHUNK, CONNECTION = b"\x02", b"\x03", b"\x05", b"\x07"


class Topic(NamedTuple):
    name: str
    kind: str
    is_ros1: bool
    """How its messages are serialised, which the kind of file does not settle."""
    definition: str = ""

    @classmethod
    def of(cls, name: str, kind: str, encoding: str, definition: bytes = b"") -> Topic:
        kind = kind.replace("/", "/msg/") if kind.count("/") == 1 else kind
        return cls(name, kind, encoding in ("ros1", "rosbag_v2"), definition.decode(errors="replace"))


class Raw(NamedTuple):
    topic: Topic
    logged_ns: int
    data: bytes


Items = Iterator[Topic | Raw]


class BagFile:
    """`fault` says why the last reading stopped before the file's proper end, if it did."""

    def __init__(self, path: Path) -> None:
        self.path, self.fault = path, ""
        self._name = path.name.lower().removesuffix(".zstd").removesuffix(".active")
        self._is_ros1 = self._name.endswith(".bag")

    def topics(self) -> dict[str, str]:
        """From the index. A file that has lost its index is read through."""
        return {item.name: item.kind for item in self._items(None) if isinstance(item, Topic)}

    def messages(self, topics: Collection[str]) -> Iterator[Raw]:
        """In the order in which they were recorded."""
        return (item for item in self._items(topics) if isinstance(item, Raw) and item.topic.name in topics)

    def _items(self, wanted: Collection[str] | None) -> Items:
        self.fault, read = "", _ros1 if self._is_ros1 else _mcap if self._name.endswith(".mcap") else _sqlite
        with self._unpacked() as path:
            try:
                for item in read(path, wanted):
                    if isinstance(item, Raw) and not self._is_ros1 and item.data.startswith(ZSTD_MAGIC):
                        item = item._replace(data=_inflated(item.data, "zstd"))
                    yield item
            except (PermissionError, FileNotFoundError):
                raise
            except Exception as error:  # damage surfaces as an error of sqlite, mcap, struct or a decompressor
                self.fault = f"'{self.path}' is cut off or damaged ({one_line(error, 120)})"

    @contextlib.contextmanager
    def _unpacked(self) -> Iterator[Path]:
        """A file that was compressed whole needs room in the temporary folder, while it is read."""
        if self.path.suffix.lower() != ".zstd":
            yield self.path
            return
        with tempfile.TemporaryDirectory() as folder:
            path, room = Path(folder, self._name), 0.9 * shutil.disk_usage(folder).free
            with self.path.open("rb") as source, path.open("wb") as copy, contextlib.suppress(zstandard.ZstdError):
                for piece in zstandard.ZstdDecompressor().read_to_iter(source):
                    if copy.write(piece) and copy.tell() > room:
                        raise UserError(
                            f"'{self.path}' does not fit in the temporary folder; set TMPDIR to a larger one"
                        )
            yield path


def _inflated(data: bytes, method: str) -> bytes:
    if method in ("", "none"):
        return data
    opener: Any = {"zstd": zstandard.open, "lz4": lz4.frame.open, "bz2": bz2.open}[method]
    with opener(io.BytesIO(data), "rb") as stream:
        whole = io.BytesIO()
        while whole.write(stream.read(1 << 20)):
            _check_length(whole.tell())
    return whole.getvalue()


def _check_length(length: int) -> None:
    if length > MAX_MESSAGE_BYTES:
        raise ValueError(f"a record is larger than the limit of {MAX_MESSAGE_BYTES >> 20} MiB")


def _sqlite(path: Path, wanted: Collection[str] | None) -> Items:
    """A recorder that crashed leaves its last messages in a log beside the file, which only a full open reads."""
    way = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    address = f"{path.absolute().as_uri()}?{way}"
    with contextlib.closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
        database.execute("pragma writable_schema=on")  # or a file that is shorter than its header says is refused
        rows = database.execute("select id, name, type, serialization_format from topics").fetchall()
        topics = {int(number): Topic.of(str(name), str(kind), str(way)) for number, name, kind, way in rows}
        yield from topics.values()
        if numbers := [str(number) for number, topic in topics.items() if topic.name in (wanted or ())]:
            chosen = f"from messages not indexed where topic_id in ({','.join(numbers)}) order by id"
            for number, logged_ns, data in database.execute(f"select topic_id, timestamp, data {chosen}"):
                yield Raw(topics[number], int(logged_ns), bytes(data))
        # SQLite reads the missing part of a page as zeros.
        if path.stat().st_size % database.execute("pragma page_size").fetchone()[0]:
            raise EOFError("it ends within a page")


def _mcap(path: Path, wanted: Collection[str] | None) -> Items:
    with path.open("rb") as file:
        index = None
        with contextlib.suppress(Exception):  # the file is read through instead, which meets the same damage
            index = SeekingReader(file, record_size_limit=MAX_MESSAGE_BYTES).get_summary() if wanted is None else None
        file.seek(0)
        schemas, topics = {0: ("", b"")}, {}
        listed = [*index.schemas.values(), *index.channels.values()] if index and index.channels else None
        for record in listed or _mcap_records(file):
            if isinstance(record, records.Schema):
                schemas[record.id] = record.name, record.data
            elif isinstance(record, records.Channel):
                kind, definition = schemas[record.schema_id]
                topics[record.id] = Topic.of(record.topic, kind, record.message_encoding, definition)
                yield topics[record.id]
            elif isinstance(record, records.Message):
                yield Raw(topics[record.channel_id], record.log_time, record.data)


def _mcap_records(file: IO[bytes]) -> Iterator[Any]:
    """Chunks are opened here, so that the limit holds for what they inflate to."""
    for record in StreamReader(file, emit_chunks=True, record_size_limit=MAX_MESSAGE_BYTES).records:
        if isinstance(record, records.Chunk):
            plain = replace(record, compression="", data=_inflated(record.data, record.compression))
            yield from breakup_chunk(plain, validate_crc=True)
        else:
            yield record


def _ros1(path: Path, wanted: Collection[str] | None) -> Items:
    with path.open("rb") as file:
        if file.read(len(ROS1_MAGIC)) != ROS1_MAGIC:
            raise ValueError("it does not start as a ROS 1 bag does")
        topics, index_at, closed = {}, 0, False
        for header, data in _ros1_records(file):
            if header["op"] == BAG_HEADER:
                (index_at,) = struct.unpack("<Q", header["index_pos"])
                if closed := 0 < index_at < path.stat().st_size:
                    file.seek(index_at if wanted is None else file.tell())
            elif header["op"] == CONNECTION:
                about = _fields(data)
                topics[header["conn"]] = topic = Topic.of(
                    header["topic"].decode(), about["type"].decode(), "ros1", about.get("message_definition", b"")
                )
                yield topic
            elif header["op"] == MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", header["time"])
                yield Raw(topics[header["conn"]], seconds * 10**9 + nanoseconds, data)
        if not closed:
            raise ValueError("it has no index")


def _ros1_records(file: IO[bytes], in_chunk: bool = False) -> Iterator[tuple[dict[str, bytes], bytes]]:
    """The chunk that was open at a crash says that it is empty, and its records follow it."""
    while start := file.read(4):
        header, data = _fields(_counted(file, start)), _counted(file, file.read(4))
        if header["op"] == CHUNK and not in_chunk:
            yield from _ros1_records(io.BytesIO(data and _inflated(data, header["compression"].decode())), True)
        else:
            yield header, data


def _counted(file: IO[bytes], count: bytes) -> bytes:
    (length,) = struct.unpack("<I", count)
    _check_length(length)
    if len(data := file.read(length)) < length:
        raise EOFError("it ends within a record")
    return data


def _fields(header: bytes) -> dict[str, bytes]:
    stream = io.BytesIO(header)
    pairs = (_counted(stream, start).split(b"=", 1) for start in iter(lambda: stream.read(4), b""))
    return {name.decode(): value for name, value in pairs}
