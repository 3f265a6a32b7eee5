"""An operation's declaration by the places of its arguments, for _ext/adapters/eager.pyx."""

from collections.abc import Iterable

from gradops._adapters.functions import DERIVATIVES, returns_several, signature
from gradops._core.operation import OPERATIONS


def _mask(flags: Iterable[bool]) -> int:
    return sum(flag << i for i, flag in enumerate(flags))


class Layout:
    """The place after the last argument is that of the result. Sets of places are masks."""

    def __init__(self, name: str) -> None:
        rule, parameters = DERIVATIVES[name], signature(name).parameters.values()
        self.run, self.names = OPERATIONS[name].run, [each.name for each in parameters]
        self.defaults = [each.default for each in parameters]
        self.positional = sum(each.kind != each.KEYWORD_ONLY for each in parameters)
        self.takes_pieces, self.gives_several = rule.inputs == ("xs",), returns_several(name)

        self.inputs = tuple(map(self.names.index, rule.inputs))
        keeps_result = bool(rule.kept_result)
        self.arrays = _mask(role.form == "array" for role in OPERATIONS[name].roles[:-1])
        self.choices = _mask(role.form == "choice" for role in OPERATIONS[name].roles[:-1])
        self.dropped = _mask(key in rule.inputs and key not in rule.keeps for key in self.names)
        self.kept = self.arrays & ~self.dropped | keeps_result << len(self.names)
        # What ``Derivative.save`` calls each place.
        self.saved = [key + "_shape" * (self.dropped >> i & 1) for i, key in enumerate(self.names)]
        self.saved += [rule.kept_result] if rule.kept_result else []

        self.gradient, self.passes = rule.gradient and OPERATIONS[rule.gradient].run, rule.passes
        own = signature(rule.gradient or name).parameters
        self.gradient_defaults = [each.default for each in own.values()]
        self.needs = list(own).index("needs") if "needs" in own else 0
        # For each argument of the gradient, its place among the saved.
        self.sources = [self.saved.index(key) if key in self.saved else -1 for key in own]
