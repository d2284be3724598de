"""Each format's reader, and what decides between them in a folder."""
