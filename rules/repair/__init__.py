"""Rules for mistakes in a migration by hand."""
