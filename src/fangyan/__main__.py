from fangyan.cli.app import main

main()
