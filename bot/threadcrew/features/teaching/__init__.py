"""Lets moderators and a help desk's role teach a question and its answer, which agents then find like a document."""

from threadcrew.features import Manifest

MANIFEST = Manifest(tables=("taught",))
