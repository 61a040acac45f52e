"""An env whose reward has a digit for each kind of thing that a script may change."""

import threading

from tests.support.odd_envs import Quiz

ONES = 0
TABLE = {"tens": 0, "lock": threading.Lock()}
CLIENT = None
started = False


class Tunable(Quiz):
    hundreds = 0

    def __init__(self, thousands=0):
        global started
        self.thousands, self.has_started_here = thousands, not started
        if not started:
            started = True

    def pay(self, action):
        return ONES + 10 * TABLE["tens"] + 100 * self.hundreds + 1000 * self.thousands
