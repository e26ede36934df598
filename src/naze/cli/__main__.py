from naze.cli.main import main

main()
