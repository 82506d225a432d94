"""The specs that the strategies start from. A new kind needs a place in `initial_specs`."""

import math
from dataclasses import replace
from functools import partial

from anydensity._densities.base import Space
from anydensity._densities.grid import GridSpec
from anydensity._densities.kernel_density import BANDWIDTHS, KernelSpec
from anydensity._densities.mixture.member import Design
from anydensity._densities.mixture.spec import PRIORS, MixtureSpec
from anydensity._densities.spec import MemberSpec
from anydensity._densities.tree import TreeSpec
from anydensity._densities.warp import MAX_KNOTS

_MANY_CATEGORIES = 4  # fields, from which trees are tried
_WIDEST, _WIDEST_BASELINE = 16, 48  # numeric fields with a full covariance; more get blocks


def baselines(space: Space) -> tuple[MixtureSpec, MixtureSpec]:
    """One Gaussian, and one Student-t."""
    design = Design(half_life=16384.0, group=0 if space.numeric <= _WIDEST_BASELINE else 32)
    return MixtureSpec(design, iterations=2), MixtureSpec(replace(design, dof=4.0), iterations=4)


def _mixture(
    space: Space, k: int, half_life: float, dof: float, knots: int, prior: float = 1.0
) -> MemberSpec:
    group = 0 if space.numeric <= _WIDEST else _WIDEST
    return MixtureSpec(Design(k, half_life, dof, knots, group, prior))


def restarts(space: Space) -> list[MemberSpec]:
    """The specs to try on the few rows that have followed a change."""
    designs = (2, 128, 6, 0), (4, 256, 6, 19), (8, 1024, 6, 0)
    return [_mixture(space, *design) for design in designs]


def initial_specs(space: Space) -> list[MemberSpec]:
    """A spread of starting points, cheap ones first."""
    mixture = partial(_mixture, space)
    bandwidth = min(BANDWIDTHS, key=lambda width: abs(width - 0.25 * math.sqrt(space.numeric)))
    specs = [
        mixture(1, 64, 6, 0),
        mixture(4, 256, 6, 19),
        mixture(8, 1024, 6, 0),
        mixture(16, 4096, 15, MAX_KNOTS),
        GridSpec(4096),
        mixture(24, 16384, 0, 0),
        KernelSpec(bandwidth, 512),
        mixture(2, 128, 6, 7),
        mixture(8, 1024, 6, MAX_KNOTS),
        mixture(4, 16384, 0, 0),
        KernelSpec(2 * bandwidth, 512),
        mixture(24, 4096, 6, 0, PRIORS[0]),  # for clusters of very different widths
        GridSpec(64),  # for fields that stay where they are for a while
    ]
    if len(space.sizes) >= max(_MANY_CATEGORIES, space.numeric):
        # It needs more rows than a stream has at first, so it gets several turns.
        for place, half_life in (1, 1024), (4, 16384), (len(specs) + 2, 4096):
            specs.insert(place, TreeSpec(16, half_life))
    return specs
