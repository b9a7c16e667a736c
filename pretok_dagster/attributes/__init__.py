"""Values for each record: one protocol, in `annotator`, and one way to store what it gives, in `annotating`."""
