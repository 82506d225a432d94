"""A tree of hidden variables, for records of many categories."""

from anydensity._densities.tree.member import HiddenTree
from anydensity._densities.tree.spec import TreeSpec

__all__ = ["HiddenTree", "TreeSpec"]
