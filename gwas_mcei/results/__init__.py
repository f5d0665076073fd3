"""Result files, other tools' files, comparison, plots and the report."""
