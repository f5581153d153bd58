"""Server-sent events, as sloppy servers send them."""

from .faults import Fault, Kind

_LARGEST_EVENT = 16 * 2**20


class EventReader:
    """Takes bytes as they arrive, and gives the data of each event that they complete."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        self._size += len(chunk)
        if self._size > _LARGEST_EVENT:
            raise Fault(Kind.ENDLESS, "an event of over 16 MiB")
        *lines, rest = chunk.split(b"\n")
        if lines and self._line:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        self._line += rest
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif line.startswith(b"error:"):  # llama.cpp's own field
                self._data.append(b'{"error":%b}' % line[6:])
            elif line in (b"", b"\r") and self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
                self._size = len(rest)
        return events
