"""Server-sent events, as sloppy servers send them."""

from .faults import Fault, Kind

_LARGEST_EVENT = 16 * 2**20


class EventReader:
    """Takes a body as it arrives, and gives the data of each event. A plain JSON body is one event."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._is_json: bool | None = None  # content types are not to be trusted

    def feed(self, chunk: bytes) -> list[bytes]:
        """An empty chunk is the body's end."""
        self._size += len(chunk)
        if self._size > _LARGEST_EVENT:
            raise Fault(Kind.ENDLESS, "an event of over 16 MiB")
        self._pending += chunk
        if self._is_json is None and (start := chunk.lstrip()):
            self._is_json = start.startswith(b"{")
        if self._is_json:
            return [] if chunk else [bytes(self._pending)]
        if not chunk:
            self._pending += b"\n\n"
        elif b"\n" not in chunk:
            return []
        *lines, rest = bytes(self._pending).split(b"\n")
        self._pending[:] = rest
        return self._events(lines)

    def _events(self, lines: list[bytes]) -> list[bytes]:
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif line.startswith(b"error:"):  # llama.cpp's own field
                self._data.append(b'{"error":%b}' % line[6:])
            elif line in (b"", b"\r") and self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
                self._size = len(self._pending)
        return events
