"""The storage format: every public object pickles as a versioned record of plain values."""
