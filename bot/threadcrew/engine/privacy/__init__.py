"""Deletes data: all of a member's when they ask to be forgotten, and everyone's when it expires."""
