"""The versioned result schema, and the files that hold it."""
