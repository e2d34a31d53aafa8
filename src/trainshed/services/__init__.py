"""Permissions, rules and transactions: one module for each noun."""
