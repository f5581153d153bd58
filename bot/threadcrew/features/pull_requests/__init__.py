"""Pull requests: a maintainer's click pushes a run's patch and opens a draft. No other code uses the write token."""

from threadcrew.features import Manifest

MANIFEST = Manifest(
    is_used=lambda settings: any(repo.publish for repo in settings.repos.values()),
    tables=("publications",),
    tools=("publish", "group:runtime"),
)
