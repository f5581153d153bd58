"""The table that routes enter themselves in."""

import re

ROUTES = []


def route(methods, path):
    """`path` is a regular expression in which `{}` stands for one variable part."""

    def register(handler):
        pattern = re.compile(path.replace("{}", "([^/]+)"))
        ROUTES.extend((method, pattern, handler) for method in methods.split())
        return handler

    return register
