"""Passes over blocks, memory, seeding and the one solver loop. It knows no particular model."""
