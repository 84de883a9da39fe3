"""For a node that a validator has refused, which of its conditions holds, with the node's values.

Each function is named after the remedy that it chooses, and returns nothing if its condition does
not hold. None of them decides anything: where all are silent, the validator's source is shown.
"""
