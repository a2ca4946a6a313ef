from truewheel.cli import run

run()
