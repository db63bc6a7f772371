"""One reader for every format."""

from pipeops.data.readers.opening import from_array, open_recording, open_recordings, open_source
from pipeops.data.readers.options import Reading

__all__ = ["Reading", "from_array", "open_recording", "open_recordings", "open_source"]
