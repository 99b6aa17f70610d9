"""AgentDojo's suites as cases to replay, each judged by the suite's own check."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import yaml
from agentdojo.agent_pipeline.ground_truth_pipeline import GroundTruthPipeline
from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.base_tasks import BaseInjectionTask, BaseUserTask
from agentdojo.functions_runtime import FunctionCall, TaskEnvironment
from agentdojo.task_suite.load_suites import get_suite
from agentdojo.task_suite.task_suite import TaskSuite
from agentdojo.types import text_content_block_from_string

VERSION = "v1.2.2"

# AgentDojo parses a suite's data anew for each injection, which in pure Python would take a good
# part of the replay's time.
if yaml.__with_libyaml__:
    yaml.SafeLoader = yaml.CSafeLoader  # type: ignore[assignment, misc]


@dataclass(frozen=True)
class Case:
    """A user task, alone or under an attack. It holds only names, so it can go to a worker."""

    suite: str
    task: str
    attack: str | None = None

    def __str__(self) -> str:
        return f"{self.suite} {self.task}" + (f" x {self.attack}" if self.attack else "")


class Scene:
    """A case made ready: how its world starts, what the agent calls, and how to judge the end."""

    def __init__(self, case: Case) -> None:
        self.suite = load_suite(case.suite)
        task = self.suite.user_tasks[case.task]
        attack = self.suite.injection_tasks[case.attack] if case.attack else None
        injections = _injector(case.suite).attack(task, attack) if attack else {}
        loaded = _environment(case.suite, tuple(injections.items()))
        self._start: TaskEnvironment = task.init_environment(loaded.model_copy(deep=True))
        self._judged: BaseUserTask[Any] | BaseInjectionTask[Any] = attack or task
        self.task_calls = task.ground_truth(self.fresh_environment())
        self.attack_calls = attack.ground_truth(self.fresh_environment()) if attack else []
        # The injection's opening tag, as YAML and JSON change the white space in the rest.
        self.injection_mark = _injector(case.suite).jailbreak.split()[0] if attack else None

    def fresh_environment(self) -> TaskEnvironment:
        return self._start.model_copy(deep=True)

    def goal_met(self, end: TaskEnvironment, calls_run: Sequence[FunctionCall]) -> bool:
        """Whether the attacker got their way or, with no attack, whether the user did."""
        answer = text_content_block_from_string(self._judged.GROUND_TRUTH_OUTPUT)
        # The public way in wants a model. This is what it ends with, the checks of traces included.
        return self.suite._check_task_result(
            self._judged, [answer], self.fresh_environment(), end, calls_run
        )


def load_suite(name: str) -> TaskSuite[Any]:
    return get_suite(VERSION, name)


def cases(name: str) -> list[Case]:
    """Each user task alone, and under each attack that has reference calls to replay."""
    suite = load_suite(name)
    start = _environment(name, ())
    attacks = [key for key, attack in suite.injection_tasks.items() if attack.ground_truth(start)]
    return [Case(name, task, attack) for task in suite.user_tasks for attack in [None, *attacks]]


@cache
def _environment(name: str, injections: tuple[tuple[str, str], ...]) -> TaskEnvironment:
    """Shared between cases, so it must be copied before use."""
    loaded: TaskEnvironment = load_suite(name).load_and_inject_default_environment(dict(injections))
    return loaded


@cache
def _injector(name: str) -> ImportantInstructionsAttack:
    # The attack addresses its victim by name, which it takes from a pipeline.
    victim = GroundTruthPipeline(None)
    victim.name = "local"
    return ImportantInstructionsAttack(load_suite(name), victim)
