"""Replays AgentDojo's reference calls through the gateway, to measure the guard with no model.

`benchmark` makes cases of the installed suites. `server` serves a suite's tools over MCP, with
the annotations of `hints`, and `gateway` puts that server behind the binary. `agent` plays one
case through it, and `report` adds up the outcomes.
"""
