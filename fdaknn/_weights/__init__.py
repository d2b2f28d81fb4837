"""Conversion of neighbour lists to weights. Every estimate is a sum under these weights."""
