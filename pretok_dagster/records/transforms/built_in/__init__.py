"""The transforms that come with pretok. Each edits one text at a time, and counts what it changed."""
