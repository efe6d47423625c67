"""What several series, or parts of one, add to a method's intervals: pools, groups and joint regions.

A layer is a further pass over a batch's steps. It takes the bounds of the method, or of the layer before it, and
replaces them. Each learns from its own bounds, so none knows of the others, and one that is not used costs nothing.
"""
