"""An operation's declaration by the places of its arguments, for _ext/adapters/eager.pyx."""

from gradops._adapters.functions import DERIVATIVES, returns_several, signature
from gradops._core.operation import OPERATIONS


class Layout:
    """The place after the last argument is that of the result."""

    def __init__(self, name: str) -> None:
        rule, parameters = DERIVATIVES[name], signature(name).parameters.values()
        self.run, self.names = OPERATIONS[name].run, [each.name for each in parameters]
        self.forms = [role.form for role in OPERATIONS[name].roles[:-1]]
        self.defaults = [each.default for each in parameters]
        self.positional = sum(each.kind != each.KEYWORD_ONLY for each in parameters)
        self.takes_pieces, self.gives_several = rule.inputs == ("xs",), returns_several(name)

        self.inputs = tuple(map(self.names.index, rule.inputs))
        self.dropped = tuple([i for i in self.inputs if self.names[i] not in rule.keeps])
        kept = [i for i, form in enumerate(self.forms) if form == "array" and i not in self.dropped]
        keeps_result = "h" in rule.keeps and "h" not in self.names
        self.kept = (*kept, *[len(self.names)] * keeps_result)
        # What ``Derivative.save`` calls each place.
        self.saved = [key + "_shape" * (i in self.dropped) for i, key in enumerate(self.names)]
        self.saved += ["h"] * keeps_result

        self.gradient, self.passes = rule.gradient and OPERATIONS[rule.gradient].run, rule.passes
        own = signature(rule.gradient or name).parameters
        self.gradient_defaults = [each.default for each in own.values()]
        self.needs = list(own).index("needs") if "needs" in own else 0
        # For each further argument of the gradient, its own place and that among the saved.
        self.sources = tuple(
            [(i, self.saved.index(key)) for i, key in enumerate(own) if i and key in self.saved]
        )
