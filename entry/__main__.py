"""`paceline COMMAND ...` is `python -m entry.COMMAND ...`."""

import importlib
import sys

from pipeline.errors import suggest

COMMANDS = {
    "onpolicy": "train with policy=ppo, a2c or pg",
    "offpolicy": "train with policy=dqn, sac or td3",
    "torchrun": "start the ranks of runner=distributed",
    "imitate": "clone the actions in a Minari dataset",
    "evaluate": "score, watch or record a saved agent",
    "export": "write an agent as one ONNX file",
    "compare": "curves and statistics over runs, as an HTML page",
    "backtest": "run a trading agent on its test period",
    "walkforward": "train and backtest a trading agent, window by window",
    "orders": "print a trading agent's orders for the next bar",
    "prepare": "find a better way to prepare a table, or add one to a notebook",
    "import_ding": "turn a DI-engine config into an experiment file",
}


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in ("-h", "--help"):
        print("Usage: paceline COMMAND [KEY=VALUE ...]    Each command has its own --help.\n")
        print("\n".join(f"  {name:<12} {job}" for name, job in COMMANDS.items()))
    elif command in COMMANDS:
        importlib.import_module(f"entry.{command}").main(sys.argv[2:])
    else:
        sys.exit(f"Error: Unknown command '{command}'. {suggest(command, COMMANDS)}")


if __name__ == "__main__":
    main()
