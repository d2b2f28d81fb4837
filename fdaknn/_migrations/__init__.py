"""Loading of pickles in formats 1 (release 0.1.0) and 2 (release 0.2.0).

Those pickles name classes by their paths in these releases. `paths` maps each path to a class that
converts the stored attributes to format 3. No other package knows of an old format.
"""
