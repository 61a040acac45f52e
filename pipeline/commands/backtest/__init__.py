"""`backtest`: a trading agent on its test period."""
