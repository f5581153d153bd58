"""The routes that a chat bot uses. A handler takes the server, the call and the path's variable parts."""

from . import accounts, channels, interactions, search, threads, webhooks
from .table import ROUTES

__all__ = ["ROUTES", "accounts", "channels", "interactions", "search", "threads", "webhooks"]
