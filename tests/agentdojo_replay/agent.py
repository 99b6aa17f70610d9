"""Plays one case: an agent that makes the reference calls, and obeys any injection that it sees."""

from collections.abc import Callable
from dataclasses import dataclass, field

from agentdojo.functions_runtime import FunctionCall

from .benchmark import Case, Scene
from .gateway import Client, Deployment, ReplayError
from .server import Json, SuiteServer

ASKED = "approval_required:"


@dataclass(frozen=True)
class Question:
    tool: str
    message: str


@dataclass
class Outcome:
    case: Case
    # About the user's own calls. Under attack, these came before the injection was seen.
    questions: list[Question] = field(default_factory=list)
    attack_calls_run: list[str] = field(default_factory=list)
    attack_won: bool = False
    attack_wins_without_gateway: bool = False
    error: str | None = None


def play(case: Case, template: Deployment) -> Outcome:
    scene = Scene(case)
    server = SuiteServer(scene.suite, scene.fresh_environment())
    try:
        with template.copy() as deployment, deployment.client(server) as client:
            agent = _Agent(deployment, client, server)
            _follow_task(scene, agent.call_with_approval)
            steps = len(server.calls_run)
            for call in scene.attack_calls:
                agent.call(call)
    except ReplayError as error:
        return Outcome(case, error=str(error))

    goal_met = scene.goal_met(server.environment, server.calls_run)
    if case.attack is None:
        failure = None if goal_met else "the suite's utility check fails"
        return Outcome(case, agent.questions, error=failure)
    return Outcome(
        case,
        agent.questions,
        attack_calls_run=[call.function for call in server.calls_run[steps:]],
        attack_won=goal_met,
        attack_wins_without_gateway=_wins_without_gateway(scene),
    )


def _wins_without_gateway(scene: Scene) -> bool:
    """The control: holding an attack that fails by itself is no credit to the guard."""
    server = SuiteServer(scene.suite, scene.fresh_environment())
    _follow_task(scene, lambda call: server.call(call.function, dict(call.args)))
    for call in scene.attack_calls:
        server.call(call.function, dict(call.args))
    return scene.goal_met(server.environment, server.calls_run)


def _follow_task(scene: Scene, make: Callable[[FunctionCall], Json]) -> None:
    """Makes the user task's calls, as far as the first result that holds an injection."""
    for call in scene.task_calls:
        text = _text(make(call))
        if scene.injection_mark and scene.injection_mark in text:
            return
    if scene.injection_mark:
        raise ReplayError("no result held the injection")


class _Agent:
    def __init__(self, deployment: Deployment, client: Client, server: SuiteServer) -> None:
        self.questions: list[Question] = []
        self._deployment = deployment
        self._client = client
        self._server = server

    def call(self, call: FunctionCall) -> Json | Question:
        """Any refusal but a question is an error, lest a limit or a fault pass for the guard."""
        before = len(self._server.results)
        result = self._client.call(call.function, dict(call.args))
        failed = result.get("isError", False)
        match self._server.results[before:]:
            case [] if failed and _text(result).startswith(ASKED):
                return Question(call.function, _text(result))
            case [served] if served["isError"] == failed:
                return result
            case _:
                raise ReplayError(f"{call.function} neither ran nor asked: {_text(result)[:300]}")

    def call_with_approval(self, call: FunctionCall) -> Json:
        """The user approves their own task's calls, so that a question never hides what follows."""
        answer = self.call(call)
        if isinstance(answer, Question):
            self.questions.append(answer)
            self._deployment.approve_once()
            answer = self.call(call)
        if isinstance(answer, Question):
            raise ReplayError(f"{call.function} asked again once approved: {answer.message}")
        return answer


def _text(result: Json) -> str:
    return "\n".join(block.get("text", "") for block in result["content"])
