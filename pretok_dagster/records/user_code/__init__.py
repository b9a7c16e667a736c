"""Running the user's Python, and knowing when its results are stale. Nothing here knows what the code is for.

On a worker, `running.loaded` runs a `Program`, and its watch reports what the code has read. That list is stored beside
the results. The coordinator reuses them only while `Present.changes` finds nothing, which runs none of the code.
"""
