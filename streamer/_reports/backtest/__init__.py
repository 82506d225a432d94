"""The backtest: what a replay would have paged for, against labels, as one HTML file."""
