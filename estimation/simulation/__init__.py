"""Repeat a whole study many times on a network whose truth is known."""
