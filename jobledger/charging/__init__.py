"""Rates, projects, bills and closed statements."""
