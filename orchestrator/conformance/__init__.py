"""The suite behind `gossiplab conform`.

It judges by docs/wire.md and the golden vectors alone. It imports nothing from `nodeagent`, so that a mistake there
cannot hide by being made on both sides.
"""
