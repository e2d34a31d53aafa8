from trainshed.cli.main import main

main()
