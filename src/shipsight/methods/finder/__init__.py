"""The finder, which learns where targets are and knows no classes."""
