"""A prompt and its replies to ids, from text and from turns."""
