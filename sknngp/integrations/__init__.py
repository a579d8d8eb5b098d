"""Adapters to other libraries. Each imports an optional package."""
