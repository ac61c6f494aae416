"""Turns what users pass into clean arrays and settings, or says what is wrong with it."""
