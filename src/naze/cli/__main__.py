from naze.cli.main import run

run()
