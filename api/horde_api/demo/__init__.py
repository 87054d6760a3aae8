"""A simulated robot that streams to a Horde, and the truth that its answers are held against."""

from pathlib import Path

SPEC = Path(__file__).with_name("arena.yaml")
