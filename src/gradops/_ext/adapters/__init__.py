"""The parts of the adapters that every small call passes through."""
