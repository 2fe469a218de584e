"""Agents, and the coordinator that drives their conversations."""
