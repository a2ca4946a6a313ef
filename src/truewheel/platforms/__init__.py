"""Each operating system's rules, behind common interfaces.

A system is a folder here and an entry in registry.py. The interfaces are `System` (system.py), `Platform` (base.py),
`Machine` (machine.py) and `BuildTarget` (building.py).
"""
