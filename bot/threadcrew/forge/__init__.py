"""Pushing a patch, and opening its pull request. Nothing else holds a token that can write."""
