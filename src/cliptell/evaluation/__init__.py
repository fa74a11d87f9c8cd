"""From annotation files and models to scores, tables and a report."""
