"""What the steps build with: the workspace, a source's files, and the passes over them."""
