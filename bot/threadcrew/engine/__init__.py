"""Turns what people ask into stored runs, drives them, and delivers their outcomes."""
