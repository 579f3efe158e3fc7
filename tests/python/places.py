"""Lets a test name its own lines."""

import sys


def here(offset=0):
    """The caller's file and line, or a line near it."""
    frame = sys._getframe(1)
    return frame.f_code.co_filename, frame.f_lineno + offset


def place_of(event):
    return event.where.file, event.where.line
