"""Works out where a document is published, as MkDocs, Sphinx and Docusaurus do."""

import os
import posixpath
import re
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from threadcrew.config.settings import DocumentRoot

_CONFIG_FILES = {
    "sphinx": ("conf.py",),
    "mkdocs": ("mkdocs.yml", "mkdocs.yaml"),
    "docusaurus": tuple(
        f"{folder}docusaurus.config.{ending}" for folder in ("", "website/") for ending in ("js", "ts", "mjs", "cjs")
    ),
}
_NUMBER_PREFIX = re.compile(r"^(?!\d+[-_.]\d)\d+\s*[-_.]+\s*(?=[^-_.\s])")  # `02-setup`, but no date or version


class SiteLinks:
    """The links of one root. The generators disagree, so the config file nearest to the folder says whose it is."""

    def __init__(self, root: DocumentRoot) -> None:
        self._root, self._url = root, root.url or ""
        self._generator = _find_generator(root.path) if "{page}" in self._url else ""

    def get_url(self, name: str, slug: str = "", page_id: str = "") -> str:
        """Return the URL of a file that has this `slug` and `id` in its front matter, or ""."""
        url, path = self._url, PurePosixPath(name or self._root.path.name)
        if "{page}" in url:
            page = quote(self._get_page(path, slug, page_id))
            if not page or page.endswith("/"):
                url = url.replace("{page}/", "{page}").replace("{page}.", "{page}index.")
            return url.replace("{page}", page)
        if url and (name or url.endswith("/")):
            return f"{url.rstrip('/')}/{quote(str(path))}"
        return url

    def _get_page(self, path: PurePosixPath, slug: str, page_id: str) -> str:
        """Return the page's path on the site. That of a folder's own page is empty, or ends in a slash."""
        folders, stem = path.parts[:-1], path.stem
        if self._url.endswith(f"{{page}}{path.suffix}"):  # a link to the file itself, as on GitHub
            return str(path.with_suffix(""))
        if self._generator == "docusaurus":
            is_index = stem.lower() in ("index", "readme", path.parent.name.lower())
            folders, stem = tuple(_NUMBER_PREFIX.sub("", each) for each in folders), _NUMBER_PREFIX.sub("", stem)
        else:
            is_index = stem == "index" or (stem == "README" and self._generator != "sphinx" and path.suffix != ".rst")
        if self._generator in ("mkdocs", "sphinx"):
            slug = page_id = ""
        page = posixpath.join("/", *folders, slug or ("" if is_index else page_id or stem))
        return (posixpath.normpath(page) + "/" * page.endswith("/")).lstrip("/")


def _find_generator(folder: Path) -> str:
    for near in (folder, *folder.parents[:2]):
        for generator, names in _CONFIG_FILES.items():
            if any(os.path.isfile(near / name) for name in names):  # noqa: PTH113 - no error where unreadable
                return generator
    return ""
