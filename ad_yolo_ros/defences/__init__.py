"""Defences that go around any detector."""
