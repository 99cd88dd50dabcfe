"""A subpopulation that is defined by label variables, and so is known only where nodes are labelled."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Bools
from .labels import LabelVariable


@dataclass(frozen=True, eq=False)
class LabelCondition:
    """Whether each node is selected, for each combination of the classes of `variables`."""

    variables: tuple[LabelVariable, ...]
    mask: Bools
    """Shape (*class counts, node_count). Each variable's classes are its groups, then "cannot tell"."""

    def align_variables(self, *leading: LabelVariable) -> LabelCondition:
        """Return the same condition on variables that begin with `leading`, which are matched by name."""
        names, own_names = [each.name for each in leading], [each.name for each in self.variables]
        variables = (*leading, *(each for each in self.variables if each.name not in names))
        added_count = len(variables) - len(own_names)
        own_names = [name for name in names if name not in own_names] + own_names
        mask = self.mask[(None,) * added_count].transpose(
            *(own_names.index(each.name) for each in variables), -1
        )
        shape = (*(len(each.labels.groups) + 1 for each in variables), mask.shape[-1])
        return LabelCondition(variables, np.broadcast_to(mask, shape))

    def list_selected_groups(self) -> list[str]:
        """Return the groups of the first variable in which any node is selected."""
        groups = self.variables[0].labels.groups
        return [group for group, mask in zip(groups, self.mask, strict=False) if mask.any()]
