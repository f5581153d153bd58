"""Shows a sandbox the skills that are linked into a workspace, and nothing else of where they come from."""

import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from .sandbox import Mount


def mounts(
    workspace: Path, linked: Mapping[Path, Path], private: Collection[Path], frame: Path, target: Path
) -> list[Mount]:
    """Nothing can be mounted on a link, so the folders that lead to one are rebuilt in `frame`, which is ours."""
    if not linked:
        return [Mount(workspace, target)]
    rebuilt = {parent for path in linked for parent in path.parents}
    found = [Mount(frame, target)]
    for path, source in dict(_parts(workspace, linked, rebuilt)).items():
        place = frame / path
        if source in private:
            continue
        place.parent.mkdir(parents=True, exist_ok=True)
        if place.is_dir() != source.is_dir() and place.exists():
            shutil.rmtree(place) if place.is_dir() else place.unlink()
        place.mkdir(exist_ok=True) if source.is_dir() else place.touch()
        found.append(Mount(source, target / path))
    return found


def _parts(workspace: Path, linked: Mapping[Path, Path], rebuilt: set[Path]) -> Iterator[tuple[Path, Path]]:
    for folder in rebuilt:
        source = linked.get(folder, workspace / folder)
        if source.resolve() == source:  # of a linked group, only its skills show
            entries = (entry for entry in source.iterdir() if not entry.is_symlink())
            yield from ((folder / entry.name, entry) for entry in entries if folder / entry.name not in rebuilt)
    yield from ((path, real) for path, real in linked.items() if path not in rebuilt)
