from dataclasses import fields
from inspect import signature

from anydensity import GridClassifier, StackedDensity
from anydensity._options import Options, declared


def test_every_option_is_declared():
    assert list(declared(Options)) == [field.name for field in fields(Options)]


def test_the_estimators_keywords_are_the_options_with_their_defaults():
    assert list(signature(StackedDensity).parameters) == [*declared(Options), "budget"]
    for estimator in (StackedDensity, GridClassifier):
        defaults = {name: it.default for name, it in signature(estimator).parameters.items()}
        defaults.pop("budget", None)
        assert Options.of(defaults) == Options()
