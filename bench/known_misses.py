"""The rows that are under their targets for a known cause.

A key is a row's name. For a target against a named rival, it is "ROW, against RIVAL". A value is
`KnownMiss(least, cause)`: the row fails under that least ratio, and `publish.py` puts the cause, a
whole sentence, in docs/speed.md.
"""

from harness.verdict import KnownMiss

KNOWN_MISSES: dict[str, KnownMiss] = {}
