"""For peers and for hostile loads: nothing to reach but loopback, and mounts that nobody else sees."""

import os
import shutil
import sys

_INSIDE = "BENCHMARK_NAMESPACE"


def isolate() -> None:
    """Start this command again in namespaces of its own, unless that is where it runs."""
    if os.environ.get(_INSIDE) == "1":
        return
    if not (shutil.which("unshare") and shutil.which("ip")):
        sys.exit("This runs in a network namespace, which needs `unshare` (util-linux) and `ip` (iproute2).")
    unshare = ["unshare", "--net", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    with_loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.orig_argv[1:]]
    os.execvpe("unshare", [*unshare, *with_loopback], os.environ | {_INSIDE: "1"})
