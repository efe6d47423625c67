"""Kernels that read the usual message straight into columns.

They accept only what the format's library would read to the same values, and they refuse nothing: a message
that they pass over goes to that library, which has the last word and words the errors.
"""
