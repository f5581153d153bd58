"""Files on this machine, as the attachments of a message."""

import mimetypes
import os
import shlex
from pathlib import Path

from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import MAX_FILE_BYTES
from threadcrew.core.formatting import inline_code


def chosen(written: str) -> Attachment:
    """The path may be quoted or escaped, as a terminal writes that of a file which is dropped on it."""
    try:
        unquoted = " ".join(shlex.split(written))
    except ValueError:
        unquoted = written
    paths = (os.path.expanduser(spelling) for spelling in (written, unquoted))  # noqa: PTH111 - no error for a stranger's ~
    path = next((Path(path).absolute() for path in paths if os.path.isfile(path)), None)  # noqa: PTH113 - nor for a long name
    if path is None:
        raise Refusal(f"There is no file {inline_code(written)}." if written else "Name a file: `/attach <path>`.")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise Refusal(f"{inline_code(path.name)} is over the limit of {MAX_FILE_BYTES // 2**20} MiB.")
    return Attachment(name=path.name, size=size, media_type=mimetypes.guess_type(path)[0] or "", url=str(path))


def content(attachment: Attachment) -> bytes:
    try:
        with Path(attachment.url).open("rb") as file:
            return file.read(attachment.size)
    except OSError as error:
        raise Refusal(f"it cannot be read: {error.strerror}.") from None
