"""Seeded generators of scheduler output that know their own true totals."""
