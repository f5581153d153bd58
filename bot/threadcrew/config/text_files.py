"""Reads the text files that an operator writes."""

from pathlib import Path

from .errors import ConfigError


def read_text(path: Path, limit: int) -> str:
    """Read a UTF-8 file of at most `limit` bytes, without its BOM and with Unix line ends. Raises `ConfigError`."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}.") from None
    if len(data) > limit:
        raise ConfigError(f"{path}: is over the limit of {_format_size(limit)}.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _encoding_error(path, error.object, error.start) from None
    if "\0" in text:  # UTF-16 without a BOM decodes, into nonsense
        raise _encoding_error(path, data, data.index(0))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _encoding_error(path: Path, data: bytes, position: int) -> ConfigError:
    line = data.count(b"\n", 0, position) + 1
    return ConfigError(f"{path}:{line}: is not UTF-8 text. Save it again with the encoding UTF-8.")


def _format_size(limit: int) -> str:
    return f"{limit // 1_000_000} MB" if limit >= 1_000_000 else f"{limit // 1000} KB"
