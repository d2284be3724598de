"""Proposes labels, ranks photos for a person to confirm, and keeps the table of both."""
