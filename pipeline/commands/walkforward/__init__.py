"""`walkforward`: training on one window after another, for one long backtest."""
