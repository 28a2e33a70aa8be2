"""The paper's experiments as one plan, and its tables and claims from what that plan measured."""
