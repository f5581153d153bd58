"""Turns the bytes of a file into what a model can read: text by page or sheet, and pictures."""
