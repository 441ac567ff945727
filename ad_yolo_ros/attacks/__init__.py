"""Attacks, and the harness that holds each to its area or its epsilon."""
