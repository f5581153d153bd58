"""A file as a model can take it."""

from dataclasses import dataclass

from threadcrew.core.agent.tools import ImageData

SCANS_SHOWN = 5  # in one message
SCANNED = "(This page is a picture, with no text to extract.)"


@dataclass(frozen=True, slots=True)
class Part:
    label: str  # "Page 3", "Sheet Costs" or "Slide 2"; empty where the file has no such parts
    text: str
    scanned: bool = False

    @property
    def shown(self) -> str:
        return "\n".join(filter(None, (self.label and f"[{self.label}]", self.text, SCANNED * self.scanned)))


@dataclass(frozen=True, slots=True)
class Document:
    kind: str  # "text", "image", or a format's usual extension
    parts: tuple[Part, ...] = ()
    picture: ImageData | None = None  # an image, in a type and size that every provider takes
    note: str = ""  # what a reader must know of how it was read

    @property
    def text(self) -> str:
        return "\n".join(part.shown for part in self.parts)

    def scans(self) -> dict[int, int]:
        """The numbers of the scanned pages, by the line of `text` on which each starts."""
        found, line = {}, 1
        for number, part in enumerate(self.parts, 1):
            if part.scanned:
                found[line] = number
            line += part.shown.count("\n") + 1
        return found
