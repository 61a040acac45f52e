import numpy as np
import pytest
import torch
from gymnasium import spaces

import pipeline
from pipeline.errors import ConfigError
from pipeline.models.board import surroundings
from pipeline.models.build import build_model
from pipeline.spaces.layout import Layout
from tests.support.rig import make_config, toy


def board_model(shape, actions, *overrides, dtype=np.int8):
    layout = Layout.from_sample(spaces.Box(0, 1, shape, dtype), spaces.Discrete(actions), None)
    config = make_config(*toy("Counter"), "model=board", "env.norm_obs=false", *overrides)
    return build_model(config, layout)


def logits(model, board):
    inputs = model.actor.inputs({"observation": board[None]})
    return model.actor.outputs(inputs, model.actor.initial_hidden(1))[0][0]


def test_a_cell_sees_pieces_and_empty_cells_and_nothing_beyond_the_edge():
    board = torch.tensor([[1.0, 0], [0, -1]]).view(1, 2, 2, 1)
    pieces, empty = surroundings(board, reach=1)[0, 0, 1].view(3, 3, 2).unbind(2)
    assert pieces.tolist() == [[0, 0, 0], [1, 0, 0], [0, -1, 0]]
    assert empty.tolist() == [[0, 0, 0], [0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    ("shape", "dtype", "piece", "moved"),
    [
        ((9, 12, 2), np.int8, (4, 4, 1), (4, 6, 1)),
        ((2, 9, 12), np.uint8, (1, 4, 4), (1, 4, 6)),
        ((9, 12, 17), bool, (4, 4, 1), (4, 6, 1)),
        ((9, 12), np.float32, (4, 4), (4, 6)),
    ],
)
@pytest.mark.parametrize("actions", [12, 9 * 12])
def test_the_logits_move_with_a_piece(shape, dtype, piece, moved, actions):
    model = board_model(shape, actions, dtype=dtype)
    results = []
    for place in (piece, moved):
        board = np.zeros(shape, dtype)
        board[place] = 1
        results.append(logits(model, board).view(-1, 12))
    torch.testing.assert_close(results[0][:, 3:7], results[1][:, 5:9])
    assert not torch.equal(results[0][:, 3:7], results[1][:, 3:7])


@pytest.mark.parametrize(
    ("shape", "actions", "overrides", "message"),
    [
        ((6, 7, 2), 6, [], "each cell or each column of a board of 6 × 7 or 7 × 2"),
        ((3, 3, 3), 9, [], "model.planes=first or"),
        ((3, 3, 9), 9, [], "model.planes=first or"),
        ((42,), 7, [], "one array of rows and columns"),
        ((6, 7, 2), 7, ["env.norm_obs=true"], "env.norm_obs=false"),
    ],
)
def test_other_envs_are_refused(shape, actions, overrides, message):
    with pytest.raises(ConfigError, match=message):
        board_model(shape, actions, *overrides)


def test_the_planes_of_a_cube_are_where_the_config_says():
    board = np.zeros((3, 3, 3), np.int8)
    board[0, 1, 2] = 1
    first = logits(board_model((3, 3, 3), 9, "model.planes=first"), board)
    last = logits(board_model((3, 3, 3), 9, "model.planes=last"), np.moveaxis(board, 0, -1))
    assert torch.equal(first, last)


@pytest.mark.slow
def test_it_learns_a_game_from_a_function_and_its_export_plays_the_same():
    onnxruntime = pytest.importorskip("onnxruntime")
    tictactoe = pytest.importorskip("pettingzoo.classic.tictactoe_v3")
    overrides = ["env=board_game", "max_env_step=12000", "env_manager=base", "hydra.run.dir=run"]
    assert pipeline.train(overrides, env=tictactoe.env)["best_return"] > 0.3
    board = np.zeros((3, 3, 2), np.int8)
    board[0, :2, 0] = board[1, :2, 1] = 1
    mask = 1 - board.sum(2).ravel()
    seen = {"player_1": {"observation": board, "action_mask": mask}}
    action = pipeline.load_agent("run").act(seen)["player_1"]
    pipeline.export("run", "agent.onnx")
    feed = {
        "observation/observation": board[None].astype(np.float32),
        "observation/agent_id": np.array([0]),
        "action_mask": mask[None].astype(bool),
    }
    assert onnxruntime.InferenceSession("agent.onnx").run(None, feed)[0].tolist() == [action]
