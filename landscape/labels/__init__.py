"""From the end of a run to its status and its minimum."""
