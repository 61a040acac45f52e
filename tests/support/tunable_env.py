"""An env whose reward has a digit for each kind of thing that a script may change."""

import os
import threading

from tests.support.odd_envs import Quiz

ONES = 0
TABLE = {"tens": 0, "lock": threading.Lock()}
CLIENT = None
started = False
OWNER = os.getpid()
LABEL = f"env of {OWNER}"


class Coin:
    def __init__(self, *marks):
        self.marks = set(marks)
        self.worth = 1


FAVOURITE = None
GOLD, TIN = Coin(*"abcdefgh"), Coin(*"stuvwxyz")
PURSE = {GOLD: "gold", TIN: "tin"}


class Tunable(Quiz):
    hundreds = 0

    def __init__(self, thousands=0):
        global started
        self.thousands, self.has_started_here = thousands, not started
        if not started:
            started = True

    def has_own_label(self):
        return LABEL.endswith(f" {os.getpid()}")

    def coins(self):
        return PURSE[GOLD], GOLD.worth, PURSE[FAVOURITE]

    def pay(self, action):
        return ONES + 10 * TABLE["tens"] + 100 * self.hundreds + 1000 * self.thousands
