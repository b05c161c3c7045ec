"""An object in a file that many processes map, so that its arrays stand in memory once."""

import mmap
import pickle
import struct
from typing import IO, Any

import cloudpickle

_ALIGNMENT = 64
_FOOTER = struct.Struct("<Q")


def write_shared(thing: Any, file: IO[bytes]) -> None:
    """Write each array's bytes, aligned, then the pickle of the rest, then where that starts."""
    buffers: list[pickle.PickleBuffer] = []
    skeleton = cloudpickle.dumps(thing, protocol=5, buffer_callback=buffers.append)
    spans = []
    for buffer in buffers:
        file.write(bytes(-file.tell() % _ALIGNMENT))
        start = file.tell()
        file.write(buffer.raw())
        spans.append((start, file.tell()))
    start = file.tell()
    file.write(pickle.dumps((skeleton, spans)) + _FOOTER.pack(start))


def read_shared(descriptor: int) -> Any:
    """The object, with its arrays as read-only views of the file."""
    content = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))
    (start,) = _FOOTER.unpack(content[-_FOOTER.size :])
    skeleton, spans = pickle.loads(content[start:])
    return pickle.loads(skeleton, buffers=[content[first:last] for first, last in spans])
