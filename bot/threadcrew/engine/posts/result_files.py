"""The files that come with a run's result: its own, and those of the children whose results it stands in for."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePosixPath

from threadcrew.core.incoming import Attachment
from threadcrew.core.posts import File
from threadcrew.core.records import Kind, Run
from threadcrew.core.status import Status

from ..crew import Crew


def files_of(crew: Crew, run: Run) -> tuple[File, ...]:
    """Of two children's files with one name, the later keeps it, and the earlier gains its run's number."""
    own = {file.name: file for file in crew.store.files.of_result(run.session, run.id)}
    files, versions = dict(own), set()
    for child in sorted(_spoken_for(crew, run), key=lambda child: (child.ended_at, child.number), reverse=True):
        for file in files_of(crew, child):
            passed_on = file.name in own and own[file.name].id > file.id  # it attached the copy that it was given
            if not passed_on and (child.session, file.name) not in versions:
                path = PurePosixPath(file.name)
                name = f"{path.stem}-{child.number}{path.suffix}" if file.name in files else file.name
                files.setdefault(name, replace(file, name=name))
            versions.add((child.session, file.name))
    return tuple(files.values())


def as_attachments(files: Iterable[File]) -> tuple[Attachment, ...]:
    return tuple(Attachment(name=file.name, size=file.size, file=file.id) for file in files)


def _spoken_for(crew: Crew, run: Run) -> list[Run]:
    if run.kind is not Kind.TURN:
        return [child for child in crew.store.runs.children(run.id) if not child.status.live]
    answered = run.status is Status.DONE and run.result  # or else its children announce themselves
    return [child for child in crew.store.runs.children(run.id) if child.handed] if answered else []
