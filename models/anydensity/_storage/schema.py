"""What a model file holds: each tag, its class, and its keys.

This table is the stored format. To rename an attribute, keep its key and write `key=attribute`. Any
other change, even an added key, needs a function in `migrations.py`. So does a change in what an
array means, such as an offset in a key's block (`_anomaly/state.py`).
"""

from typing import NamedTuple

from anydensity._anomaly.detector import Detector
from anydensity._anomaly.incidents import Incidents
from anydensity._anomaly.patterns import Patterns
from anydensity._classification.bank import Bank
from anydensity._classification.committee import Committee
from anydensity._classification.fixed import FixedTarget
from anydensity._classification.inputs import Codebook, Inputs
from anydensity._classification.jumps import Jumps
from anydensity._classification.target import Target
from anydensity._data.look import Look
from anydensity._data.pending import PendingFields
from anydensity._data.ranges import Gate
from anydensity._data.returns import Returns
from anydensity._data.schema import Field, Schema
from anydensity._data.support import Support
from anydensity._data.transforms import Transforms
from anydensity._data.vocabulary import Vocabulary
from anydensity._data.watch import Watch
from anydensity._densities.base import Space
from anydensity._densities.broad import Broad
from anydensity._densities.grid import GridSpec
from anydensity._densities.grid.axes import Axes
from anydensity._densities.grid.counts import Counts
from anydensity._densities.grid.member import GridForest
from anydensity._densities.kernel_density import KernelDensity, KernelSpec
from anydensity._densities.mixture.member import Design, Mixture
from anydensity._densities.mixture.spec import MixtureSpec
from anydensity._densities.tree import HiddenTree, TreeSpec
from anydensity._densities.warp import Warp
from anydensity._ensemble.drift import Drift, Sentinel
from anydensity._ensemble.online import OnlineEnsemble
from anydensity._ensemble.pool import Pool, Slot
from anydensity._ensemble.reservoir import Reservoir
from anydensity._ensemble.stacking import Stacker
from anydensity._ensemble.strategy import Strategy
from anydensity._model.learner import Learner
from anydensity._modl.supervised.classifier import Classifier
from anydensity._modl.supervised.grid import Grid, Partition
from anydensity._modl.supervised.training import Trained
from anydensity._options import Options
from anydensity._sequence.keys import Keys
from anydensity._sequence.series.residuals import Residuals
from anydensity._sequence.series.sequences import Sequences


class Entry(NamedTuple):
    """How one class is stored."""

    cls: type
    attributes: dict[str, str]  # by key, in the order that they are written
    defaults: dict[str, object]  # for the keys that some files of this format lack

    @classmethod
    def of(cls, stored: type, keys: str, **defaults: object) -> "Entry":
        pairs = (word.partition("=") for word in keys.split())
        return cls(stored, {key: attribute or key for key, _, attribute in pairs}, defaults)


SCHEMA = {
    "options": Entry.of(
        Options,
        "fields ignore categorical numeric resolution where key time timezone target "
        "memory max_keys rules alert_rate incident_rate seed",
    ),
    "newcomers": Entry.of(PendingFields, "values"),
    "watch": Entry.of(Watch, "newcomers=pending looks"),
    "look": Entry.of(
        Look, "values returns start recount unencoded doubt doubted proven changes latest"
    ),
    "returns": Entry.of(Returns, "counts start searched"),
    "gate": Entry.of(Gate, "low high"),
    "field": Entry.of(Field, "name vocabulary invalid lowest support", support=None),
    "support": Entry.of(Support, "counts extremes arrivals tally"),
    "schema": Entry.of(Schema, "fields ignored"),
    "transforms": Entry.of(Transforms, "last"),
    "vocabulary": Entry.of(Vocabulary, "labels waiting overflow"),
    "grid classifier": Entry.of(Classifier, "method grids weights"),
    "supervised partition": Entry.of(Partition, "field size cuts groups missing"),
    "supervised grid": Entry.of(Grid, "partitions keys counts cost"),
    "trained grids": Entry.of(Trained, "best null_cost univariate pairs classifiers gains"),
    "space": Entry.of(Space, "resolution sizes"),
    "broad": Entry.of(Broad, "space centre scale"),
    "mixture_recipe": Entry.of(MixtureSpec, "design iterations"),
    "kernel_recipe": Entry.of(KernelSpec, "bandwidth capacity"),
    "grid_recipe": Entry.of(GridSpec, "half_life"),
    "grid_axes": Entry.of(Axes, "sizes edges ends"),
    "grid_counts": Entry.of(Counts, "sizes parents groups contexts margins tables unit"),
    "grid": Entry.of(GridForest, "half_life linked axes counts"),
    "tree_spec": Entry.of(TreeSpec, "states half_life prior"),
    "tree": Entry.of(
        HiddenTree,
        "half_life prior axes parents transitions emissions pending_transitions "
        "pending_emissions clock",
    ),
    "kernels": Entry.of(KernelDensity, "space bandwidth centre widths points clock"),
    "mixture_design": Entry.of(Design, "k half_life dof knots group prior"),
    "mixture": Entry.of(Mixture, "space design order warp totals summary tracker"),
    "warp": Entry.of(Warp, "tables"),
    "drift": Entry.of(Drift, "scores count"),
    "sentinel": Entry.of(Sentinel, "leader scores filled usual"),
    "stream": Entry.of(
        OnlineEnsemble,
        "pool reservoir held strategy drift learned reviewed surveyed=ranged gated "
        "gated_at_survey=gated_at_ranging changed restarted sentinel alarmed gated_at_review",
    ),
    "slot": Entry.of(Slot, "member recipe=spec serial age gain past_gain frozen"),
    "pool": Entry.of(Pool, "space gate slots stacker born failures"),
    "reservoir": Entry.of(Reservoir, "rows stamps count"),
    "stacker": Entry.of(Stacker, "table fitted quick blend seen"),
    "strategy": Entry.of(Strategy, "credit opened age spent share", share=1.0),
    "keys": Entry.of(Keys, "blocks silent expired overflow swept"),
    "residuals": Entry.of(Residuals, "sample min_scales mixtures fitted"),
    "sequences": Entry.of(Sequences, "keys residuals"),
    "detector": Entry.of(
        Detector,
        "keys incidents patterns ladders=maps counts tail tail_counts shares peaks burstiness "
        "totals swept broad settled settled_at",
    ),
    "incidents": Entry.of(Incidents, "open"),
    "patterns": Entry.of(Patterns, "ladders=maps used"),
    "grid bank": Entry.of(
        Bank, "partitions edges factors starts keys counts weights costs univariate worth pairs"
    ),
    "grid committee": Entry.of(
        Committee,
        "long reservoir learned long_due short short_due stacker weights jumps jumped "
        "horizon credit searches block_loss",
    ),
    "fixed target": Entry.of(
        FixedTarget, "options inputs classes committee early refusal records seen trained method"
    ),
    "codebook": Entry.of(Codebook, "labels waiting overflow room pruned"),
    "target inputs": Entry.of(Inputs, "fields ignored watch"),
    "loss jumps": Entry.of(Jumps, "mean variance blocks excess run count"),
    "target": Entry.of(Target, "options inputs classes committee early refusal records seen"),
    "learner": Entry.of(
        Learner,
        "options schema stream=ensemble detector positions early watch recent records "
        "rejected alerts seen unreviewed period reshaped target transforms day_first "
        "paused shed sequences",
    ),
}
